# A BAL problem: cameras in a circle around a tower, half a pixel of noise, and a start that is well off.

function noise(sigma) {
    return sigma * sqrt(-2 * log(1 - rand())) * cos(turn * rand())
}

BEGIN {
    turn = 2 * atan2(0, -1)
    cameras = 30
    points = 6000
    views = 5
    srand(3)
    print cameras, points, points * views
    for (p = 0; p < points; p++) {
        bearing = turn * rand()
        y[p] = 8 * rand() - 4
        radius = 2 - 0.2 * y[p] + 0.25 * cos(4 * bearing)
        x[p] = radius * sin(bearing)
        z[p] = radius * cos(bearing)
        for (view = 0; view < views; view++) {
            c = (int(bearing / turn * cameras) + cameras + 2 * view - 4) % cameras
            angle = -turn * c / cameras # about the y axis
            across = x[p] * cos(angle) + z[p] * sin(angle)
            depth = 10 + x[p] * sin(angle) - z[p] * cos(angle)
            printf "%d %d %.3f %.3f\n", c, p, 900 * across / depth + noise(0.5), 900 * y[p] / depth + noise(0.5)
        }
    }
    for (c = 0; c < cameras; c++)
        printf "%g\n%g\n%g\n%g\n%g\n%g\n%g\n0\n0\n", noise(0.01), -turn * c / cameras + noise(0.01), noise(0.01), \
            noise(0.05), noise(0.05), -10 + noise(0.05), 900 + noise(15)
    for (p = 0; p < points; p++)
        printf "%g\n%g\n%g\n", x[p] + noise(0.05), y[p] + noise(0.05), z[p] + noise(0.05)
}
