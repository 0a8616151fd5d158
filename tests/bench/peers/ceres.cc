// Prints the milliseconds that Ceres takes to bring a BAL problem down to a cost, or "inf" if it stops short. Reading
// the file and building the problem are not counted.
//
//     peer_ceres FILE SOLVER THREADS COST
//
// FILE holds three int32 counts, then the arrays in the order in which they are read below.
#include <ceres/ceres.h>
#include <ceres/rotation.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <vector>

struct Reprojection {
    double x, y;

    template <typename T> bool operator()(const T *camera, const T *point, T *error) const
    {
        T local[3];
        ceres::AngleAxisRotatePoint(camera, point, local);
        T depth = -(local[2] + camera[5]), u = (local[0] + camera[3]) / depth, v = (local[1] + camera[4]) / depth;
        T square = u * u + v * v, scale = camera[6] * (1.0 + square * (camera[7] + square * camera[8]));
        error[0] = scale * u - x;
        error[1] = scale * v - y;
        return true;
    }
};

struct StopAtCost : ceres::IterationCallback {
    double cost = 0, ms = INFINITY;

    ceres::CallbackReturnType operator()(const ceres::IterationSummary &summary) override
    {
        if (summary.cost > cost)
            return ceres::SOLVER_CONTINUE;
        ms = 1e3 * summary.cumulative_time_in_seconds;
        return ceres::SOLVER_TERMINATE_SUCCESSFULLY;
    }
};

template <typename T> static std::vector<T> read_array(std::ifstream &file, size_t count)
{
    std::vector<T> values(count);
    file.read(reinterpret_cast<char *>(values.data()), static_cast<std::streamsize>(count * sizeof(T)));
    return values;
}

int main(int argc, char **argv)
{
    ceres::Solver::Options options;
    if (argc != 5 || !ceres::StringToLinearSolverType(argv[2], &options.linear_solver_type))
        return 2;
    std::ifstream file(argv[1], std::ios::binary);
    auto counts = read_array<int>(file, 3);
    size_t count = counts[2];
    auto camera_index = read_array<int>(file, count), point_index = read_array<int>(file, count);
    auto pixels = read_array<double>(file, 2 * count);
    auto cameras = read_array<double>(file, 9 * counts[0]), points = read_array<double>(file, 3 * counts[1]);
    if (!file)
        return 1;

    ceres::Problem problem;
    options.linear_solver_ordering = std::make_shared<ceres::ParameterBlockOrdering>();
    for (size_t i = 0; i < count; i++) {
        double *camera = &cameras[9 * camera_index[i]], *point = &points[3 * point_index[i]];
        auto *error = new Reprojection{pixels[2 * i], pixels[2 * i + 1]};
        problem.AddResidualBlock(new ceres::AutoDiffCostFunction<Reprojection, 2, 9, 3>(error), nullptr, camera, point);
        options.linear_solver_ordering->AddElementToGroup(point, 0);
        options.linear_solver_ordering->AddElementToGroup(camera, 1);
    }
    StopAtCost stop;
    stop.cost = std::atof(argv[4]);
    options.callbacks.push_back(&stop);
    options.preconditioner_type = ceres::SCHUR_JACOBI;
    options.num_threads = std::atoi(argv[3]);
    options.max_num_iterations = 100;
    options.logging_type = ceres::SILENT;
    ceres::Solver::Summary summary;
    ceres::Solve(options, &problem, &summary);
    std::printf("%g\n", stop.ms);
}
