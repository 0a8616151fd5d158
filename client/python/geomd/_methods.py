# Written by generate_methods.py from the daemon's method table. Do not edit.
# fmt: off
"""A typed method for each of the daemon's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

from ._jobs import Job
from ._result import Result
from ._typing import ArrayInput, Labels, ObjectInput, computes

if TYPE_CHECKING:
    from typing_extensions import Unpack

COMPUTE_METHODS = {
    "project_points", "neighbors", "estimate_normals", "align", "m3c2", "cloud_to_volume", "rasterize", "merge",
    "select", "thin", "transform", "statistics", "winding_number", "self_intersections", "isosurface", "offset",
    "thickness", "inspect", "cast_rays", "distance_map", "back_project", "sample", "sky_view", "sunlight", "summarize",
    "bundle_adjust", "convolve", "gradient", "curvature", "resample", "reorient", "crop", "paste", "fill", "negate",
    "picture", "preview",
}

# The fields of each method that take data, and so a file, with their types.
DATA_FIELDS: dict[str, dict[str, str]] = {
    "put": {"object": "object"},
    "describe": {"object": "object"},
    "get": {"object": "object"},
    "project_points": {"target": "object", "at": "sites", "transform": "array", "target_transform": "array", "offsets":
        "array", "mask": "array"},
    "neighbors": {"target": "object", "at": "sites", "transform": "array", "mask": "array"},
    "estimate_normals": {"cloud": "object", "viewpoint": "array"},
    "align": {"target": "object", "at": "object", "transform": "array"},
    "m3c2": {"before": "object", "after": "object", "at": "sites", "mask": "array"},
    "cloud_to_volume": {"cloud": "object", "at": "sites"},
    "rasterize": {"cloud": "object", "classes": "array", "canopy_classes": "array"},
    "merge": {"objects": "object"},
    "select": {"object": "object", "box": "array", "zones": "object", "range": "array", "classes": "array"},
    "thin": {"cloud": "object"},
    "transform": {"object": "object", "transform": "array"},
    "statistics": {"object": "object", "percentiles": "array", "bins": "array", "tolerance": "array"},
    "winding_number": {"mesh": "object", "at": "sites", "transform": "array", "mask": "array"},
    "self_intersections": {"mesh": "object"},
    "isosurface": {"grid": "object"},
    "offset": {"mesh": "object"},
    "thickness": {"mesh": "object", "at": "sites"},
    "inspect": {"part": "object", "scan": "object"},
    "cast_rays": {"scene": "object", "at": "sites", "directions": "array", "mask": "array"},
    "distance_map": {"scene": "object", "direction": "array", "spacing": "array", "shape": "array", "corner": "array",
        "x_range": "array", "y_range": "array"},
    "back_project": {"grid": "object"},
    "sample": {"mesh": "object"},
    "sky_view": {"scene": "object", "at": "sites", "mask": "array", "terrain": "object", "canopy": "object",
        "canopy_base": "object"},
    "sunlight": {"scene": "object", "at": "sites", "mask": "array", "terrain": "object", "canopy": "object",
        "canopy_base": "object", "weather": "object"},
    "summarize": {"object": "object", "zones": "object", "scene": "object"},
    "bundle_adjust": {"bundle": "object", "fixed_points": "array", "fixed_lenses": "array", "weights": "array",
        "control": "file", "camera_priors": "file"},
    "convolve": {"grid": "object", "kernel": "array", "sigma": "array"},
    "gradient": {"grid": "object"},
    "curvature": {"grid": "object"},
    "resample": {"grid": "object", "at": "sites", "transform": "array"},
    "reorient": {"grid": "object"},
    "crop": {"grid": "object", "start": "array", "stop": "array"},
    "paste": {"grid": "object", "patch": "object", "start": "array"},
    "fill": {"grid": "object", "slice_values": "array"},
    "negate": {"grid": "object"},
    "picture": {"object": "object", "range": "array", "mesh": "object"},
    "preview": {"object": "object"},
}


class Options(TypedDict, total=False):
    """What every compute method takes."""

    outputs: Sequence[str] | None
    """Which outputs to compute. The default is the first."""
    keep: bool | None
    """Leave the result in the daemon, on the device while it fits, and answer with its handle."""
    format: str | None
    """Answer with a file in this format, as `content`; add `.gz` to have it gzipped."""
    parts: int | Mapping[str, int] | None
    """Return an iterator over parts of n entries of the first axis: n, or `{"size": n, "overlap": k}`."""
    estimate: bool | None
    """Compute nothing; `summary` has `min_device_bytes`, `full_device_bytes` and `result_bytes`."""
    profile: bool | None
    """List each stage's time and each allocation's size in `usage`."""
    timeout: float | None
    """Seconds after which the call fails with `deadline_exceeded`. Waiting and restarts count."""
    background: bool | None
    """Return a future once the job and its inputs are on the daemon's disk."""
    job: str | Job | None
    """The job's id: to watch or cancel a foreground call, or to repeat a background call without running it twice."""


class Methods:
    def _invoke(self, method: str, arguments: dict[str, Any]) -> Any:
        raise NotImplementedError

    def put(
        self,
        object: ObjectInput,
        *,
        name: str | None = None,
    ) -> Result:
        """Store an object until it is deleted, and get its handle.

        The object is on disk before the answer. The same content gives the same handle on every daemon. Given the
        handle of a kept result, it stores that result, and answers with the handle of its content.

        Parameters
        ----------
        object
            A handle, an object or a file.
        name
            What `list` and the console call it. The default is the file's name. It replaces any earlier name, and has
            no part in the handle.

        Summary
        -------
        arrays : object
            Each array's `dtype` and `shape`, by name. The object's attributes stand beside it.
        min : [2 or 3]
            The low corner of the box around the sites.
        max : [2 or 3]
            Its high corner.
        area : number
            Of a mesh.
        volume : number
            A closed mesh's; below 0 if it is wound inside out.
        bodies : integer
            From `describe`: how many separate pieces a mesh has.
        manifold : bool
            From `describe`: whether the faces around each vertex are one fan, all wound the same way.
        closed : bool
            Whether a mesh has no boundary, once vertices at the same position are taken as one.
        """
        return cast(Result, self._invoke("put", locals()))

    def describe(
        self,
        object: ObjectInput,
    ) -> Result:
        """Tell what an object holds.

        Parameters
        ----------
        object
            A handle, an object or a file.

        Summary
        -------
        arrays : object
            Each array's `dtype` and `shape`, by name. The object's attributes stand beside it.
        min : [2 or 3]
            The low corner of the box around the sites.
        max : [2 or 3]
            Its high corner.
        area : number
            Of a mesh.
        volume : number
            A closed mesh's; below 0 if it is wound inside out.
        bodies : integer
            From `describe`: how many separate pieces a mesh has.
        manifold : bool
            From `describe`: whether the faces around each vertex are one fan, all wound the same way.
        closed : bool
            Whether a mesh has no boundary, once vertices at the same position are taken as one.
        """
        return cast(Result, self._invoke("describe", locals()))

    def get(
        self,
        object: ObjectInput,
        *,
        outputs: Sequence[str] | None = None,
        format: str | None = None,
    ) -> Result:
        """Fetch an object, or convert a file to another format.

        Parameters
        ----------
        object
            A handle, an object or a file.
        outputs
            The arrays wanted; the default is all. A file has the object's geometry as well.
        format
            Answer with a file in this format; add `.gz` to have it gzipped.
        """
        return cast(Result, self._invoke("get", locals()))

    def list(
        self,
        *,
        page_size: int = 1000,
        page_token: str | None = None,
    ) -> Result:
        """List stored objects and kept results.

        `result.objects` has each one's `handle`, `name` if it has one, `kind`, `bytes`, `stored` (false for a kept
        result) and `resident` (any of `device`, `host`, `disk`), in the order of the handles. `result.next_page_token`
        is there while more follow.

        Parameters
        ----------
        page_size
            The most entries in one answer.
        page_token
            The `next_page_token` of the answer before.
        """
        return cast(Result, self._invoke("list", locals()))

    def delete(
        self,
        object: str | Result,
    ) -> Result:
        """Remove an object, for every client.

        A job that was already accepted keeps what it needs.

        Parameters
        ----------
        object
            The handle.
        """
        return cast(Result, self._invoke("delete", locals()))

    def job_status(
        self,
        job: str | Job,
    ) -> Result:
        """Tell how far a job is.

        `result` has `job`, `method`, `background`, `state` (`queued`, `running`, `done`, `failed` or `canceled`),
        `progress` (0 to 1), `stage`, and the `error` of a job that failed.

        Parameters
        ----------
        job
            The job's id.
        """
        return cast(Result, self._invoke("job_status", locals()))

    def job_result(
        self,
        job: str | Job,
        *,
        timeout: float | None = None,
    ) -> Result:
        """Wait for a background job, then answer as the call itself would have.

        The result stays for 24 hours or until `job_delete`, across restarts.

        Parameters
        ----------
        job
            The job's id.
        timeout
            Seconds to wait. Running out ends the wait, not the job.
        """
        return cast(Result, self._invoke("job_result", locals()))

    def job_cancel(
        self,
        job: str | Job,
    ) -> Result:
        """Stop a job.

        Answers like `job_status`. A job that has ended stays as it is.

        Parameters
        ----------
        job
            The job's id.
        """
        return cast(Result, self._invoke("job_cancel", locals()))

    def job_delete(
        self,
        job: str | Job,
    ) -> Result:
        """Forget a job and its result, stopping it first if it still runs.

        Parameters
        ----------
        job
            The job's id.
        """
        return cast(Result, self._invoke("job_delete", locals()))

    def job_list(
        self,
        *,
        page_size: int = 1000,
        page_token: str | None = None,
    ) -> Result:
        """List jobs that are queued or running, and those that are remembered.

        `result.jobs` has what `job_status` says of each, in the order of the ids. `result.next_page_token` is there
        while more follow.

        Parameters
        ----------
        page_size
            The most entries in one answer.
        page_token
            The `next_page_token` of the answer before.
        """
        return cast(Result, self._invoke("job_list", locals()))

    @computes
    def project_points(
        self,
        target: ObjectInput,
        at: ObjectInput,
        *,
        margin: float | None = None,
        sign: Literal["none", "winding", "normal"] = "none",
        threshold: float = 0.5,
        max_distance: float | None = None,
        min_distance: float = 0,
        max_angle: float | None = None,
        transform: ArrayInput | None = None,
        target_transform: ArrayInput | None = None,
        skip_same_index: bool = False,
        offsets: ArrayInput | None = None,
        mask: ArrayInput | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Find the closest point on a mesh, cloud or polyline.

        With a grid as `at`, this gives the signed distance volume of a mesh, or the distance map of contours. A
        distance is right to 1e-6 × (the target's diagonal + that distance). The target and the sites must both be 2D or
        both be 3D.

        Parameters
        ----------
        target
            The mesh, cloud or polyline to measure to.
        at
            Where to ask: any object that has sites, or `{"spacing": s}` for a grid around the target.
        margin
            How far the grid of `{"spacing": s}` reaches past the target's bounding box. The default is 3 s.
        sign
            `winding` makes `distance` negative inside a solid, holes and all, or inside closed 2D rings. `normal` makes
            it negative behind the nearest surface, for sheets, scans and clouds with normals; a mesh need not be
            welded.
        threshold
            With `sign: "winding"`, a site is inside where the size of its winding number exceeds this.
        max_distance
            There is no answer beyond this, which also saves time.
        min_distance
            Any point nearer than this will do.
        max_angle
            Only surfaces whose normal is within so many degrees of the site's own count, as for a thin wall. Give
            `max_distance` too: a site that no surface faces searches that far.
        transform
            An affine matrix, rows first, that moves the sites.
        target_transform
            An affine matrix, rows first, that moves the target.
        skip_same_index
            For a cloud against itself: no site matches the point of its own index.
        offsets
            One for each segment of a polyline, subtracted from its distance before the nearest is chosen. With `sign`
            it is subtracted from the signed distance, so that zero lies on the grown outline.
        mask
            One entry per site, or a raster or volume, which is read where the sites are. Where it is 0, false or nodata
            there is no answer.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        distance : f32 [sites]
            To the closest point.
        closest : f32 or f64 [sites, 2 or 3]
            That point. It is f32 only if the target and the sites are, and there is no `target_transform`.
        index : i32 [sites]
            The face, point or segment that it lies on. A tie goes to the lowest.
        weights : f32 [sites, 3 or 2]
            The weights of that face's or segment's vertices that give the closest point.
        normal : f32 [sites, 3 or 2]
            The unit normal of that face, of that point of a cloud with `normals`, or to the right of that 2D segment.
        plane_distance : f32 [sites]
            From the closest point to the site, along that normal. Against a cloud, it does not depend on the gaps
            between the points.
        """
        return self._invoke("project_points", locals())

    @computes
    def neighbors(
        self,
        target: ObjectInput,
        at: ObjectInput,
        *,
        margin: float | None = None,
        k: int = 1,
        max_distance: float | None = None,
        transform: ArrayInput | None = None,
        mask: ArrayInput | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Find the k nearest points of a cloud.

        Both outputs come by default. Points are ranked by their distances in float64. In a cloud against itself, each
        point finds itself too.

        Parameters
        ----------
        target
            The cloud to search. Of a mesh or a polyline, the vertices.
        at
            Where to ask: any object that has sites, or `{"spacing": s}` for a grid around the target.
        margin
            How far the grid of `{"spacing": s}` reaches past the target's bounding box. The default is 3 s.
        k
            How many points to find for each site.
        max_distance
            No point beyond this is found.
        transform
            An affine matrix, rows first, that moves the sites.
        mask
            One entry per site, or a raster or volume, which is read where the sites are. Where it is 0, false or nodata
            there is no answer.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        index : i32 [sites, k]
            The points, nearest first. A tie goes to the lowest. -1 where there are fewer than k.
        distance : f32 [sites, k]
            To each of them. NaN where there are fewer than k.
        """
        return self._invoke("neighbors", locals())

    @computes
    def estimate_normals(
        self,
        cloud: ObjectInput,
        *,
        neighbors: int = 16,
        viewpoint: ArrayInput | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Estimate a cloud's normals from each point's neighbours.

        Without a `viewpoint`, normals agree with their neighbours, and each connected piece faces outward. In a scan
        from one side, shallow pieces face as the largest does. A height field, such as a survey from the air or a scan
        from above, faces up whatever its shape. Where a point's neighbours lie on one scan line, as many again are
        taken from the lines beside it.

        Parameters
        ----------
        cloud
            The points, 2D or 3D.
        neighbors
            How many of the nearest points, itself among them, a plane is fitted to. More smooth out noise, and corners.
        viewpoint
            Where the scanner stood: every normal faces it.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        normals : f32 [points, 2 or 3]
            Of unit length. NaN for a NaN point, or one whose neighbours all coincide.
        """
        return self._invoke("estimate_normals", locals())

    @computes
    def align(
        self,
        target: ObjectInput,
        at: ObjectInput,
        *,
        start: Literal["auto", "given"] = "auto",
        transform: ArrayInput | None = None,
        pairs: Mapping[str, Any] | None = None,
        max_distance: float | None = None,
        min_overlap: float = 0.1,
        max_iterations: int = 50,
        **options: Unpack[Options],
    ) -> Any:
        """Move a scan rigidly onto a mesh or another scan, from any pose.

        The result is `at`, moved, with the target's `crs`. The two may overlap only partly, and the scan may show a
        table or a clamp. Matches on the target's boundary, or whose normals oppose, are left out. Of more than 32,768
        sites, an even sample is fitted and measured. A pose counts as a fit only if the sites lie on the target more
        closely than surfaces that cross by chance, and a mesh explains the scanned object around it. The call is
        `failed_precondition` if no pose fits, or if two fit the same sites equally that are not nearly symmetric.

        Parameters
        ----------
        target
            The mesh, cloud or 2D polyline that stays in place. A cloud's normals are estimated if it has none.
        at
            The cloud, mesh or polyline to move.
        start
            `given` only refines the pose that it is given. `auto` also searches everywhere, and takes another pose if
            that fits clearly better.
        transform
            A first guess: an affine matrix, rows first, that moves `at`.
        pairs
            A first guess from three or more pairs of picked points.
            - `target`: Points picked on the target.
            - `at`: The same places on `at`, in the same order.
        max_distance
            Sites farther than this from the target are ignored.
        min_overlap
            The call fails unless this share of the sites fits. With 0, the best pose is given however poor it is.
        max_iterations
            The most steps of the last refinement; 0 moves nothing, and only measures the fit.
        **options
            Any of `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Summary
        -------
        transform : [4, 4]
            The whole move from `at` as it was given, the first guess included.
        rms : number
            The root mean square of the inliers' distances to the target.
        inlier_share : number
            The share of the sites within `inlier_distance` of the target's surface.
        inlier_distance : number
            Three times the noise plus half the spacing of the points, both measured before aligning; at most
            `max_distance`.
        unconstrained : integer
            How many motions the shapes leave free: 3 for a plane or a sphere, 2 for a cylinder, 0 for most parts.
        iterations : integer
            The steps of the last refinement.
        converged : bool
            Whether those steps died down.
        """
        return self._invoke("align", locals())

    @computes
    def m3c2(
        self,
        before: ObjectInput,
        after: ObjectInput,
        radius: float,
        depth: float,
        *,
        at: ObjectInput | None = None,
        normal_radius: float | None = None,
        registration_error: float = 0,
        mask: ArrayInput | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Measure the change between two surveys, and whether it is significant.

        This is M3C2 (Lague, Brodu and Leroux 2013), as in py4dgeo. CloudCompare's scales are diameters: halve them. All
        outputs come by default. Lengths are in the unit of x and y, or in metres for degrees.

        Parameters
        ----------
        before
            The earlier survey.
        after
            The later one, already aligned with it.
        at
            The core points, where change is measured: any object that has sites, such as a raster of the ground, or
            `{"spacing": s}` for `before` thinned to that. The default is `before`.
        normal_radius
            A site's normal is fitted to the points of `before` within this, and faces up. On a wall, within 15° of
            vertical, it faces outward as from `estimate_normals`. It is required unless the sites have `normals`, which
            are then used as they are.
        radius
            Of the cylinder along the normal, whose points are averaged.
        depth
            How far the cylinder reaches to each side of the site, and so the largest change that is found.
        registration_error
            How well the surveys are aligned, as a standard deviation.
        mask
            One entry per site, or a raster or volume, which is read where the sites are. Where it is 0, false or nodata
            there is no answer.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        distance : f32 [sites]
            From `before` to `after`, along the normal. NaN without a normal, or if either has no point in the cylinder.
        uncertainty : f32 [sites]
            The level of detection at 95%: 1.96 × (√(σ₁²/n₁ + σ₂²/n₂) + `registration_error`). NaN unless each survey
            has two points in the cylinder.
        significant : bool [sites]
            Whether the size of `distance` exceeds `uncertainty`.
        normals : f32 [sites, 3]
            Of unit length. NaN where the points within `normal_radius` span no plane.
        """
        return self._invoke("m3c2", locals())

    @computes
    def cloud_to_volume(
        self,
        cloud: ObjectInput,
        at: ObjectInput,
        sigma: float,
        *,
        margin: float | None = None,
        min_weight: float = 1,
        **options: Unpack[Options],
    ) -> Any:
        """Turn a cloud with normals into signed distances, ready for `isosurface`.

        At a site c, the distance is Σ w n·(c − p) / Σ w over the points p, with normals n, within 3σ of c, where w =
        exp(−|c − p|² / 2σ²).

        Parameters
        ----------
        cloud
            Points with `normals`, of which only the directions count.
        at
            Where to ask: any object that has sites, or `{"spacing": s}` for a grid around the target.
        margin
            How far the grid of `{"spacing": s}` reaches past the target's bounding box. The default is 3 s.
        sigma
            How far a point's influence spreads. The larger of a cell and the gap between points is a good start.
        min_weight
            There is no answer where the weights sum to less.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        distance : f32 [sites]
            The signed distance, near the points.
        """
        return self._invoke("cloud_to_volume", locals())

    @computes
    def rasterize(
        self,
        cloud: ObjectInput,
        spacing: float,
        *,
        reduce: Literal["max", "min", "mean"] = "max",
        classes: ArrayInput | None = None,
        fill: float = 0,
        canopy_classes: ArrayInput = (3, 4, 5),
        **options: Unpack[Options],
    ) -> Any:
        """Turn a cloud into a north-up grid of heights.

        The grid covers the whole cloud, whatever `classes`, and its cells' edges are multiples of `spacing`, so grids
        of neighbouring tiles line up. As in GDAL, a cell holds its west and north edges.

        Parameters
        ----------
        cloud
            3D points. With `up: "y"`, they are first stood upright.
        spacing
            The width of a cell; in metres for a cloud in degrees.
        reduce
            Whether a cell takes the highest, lowest or mean z of its points.
        classes
            Use only the points whose `classification` is one of these. In LAS, 2 is the ground and 6 a building. The
            default is all but noise, which is 7 and 18.
        fill
            The widest hole to interpolate across, in the unit of `spacing`. Wider ones stay empty.
        canopy_classes
            The classes of the trees, for the output `canopy`.
        **options
            Any of `outputs`, `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        values : f32 or f64 [ny, nx]
            Heights, of the points' type; NaN in a cell without points, unless it is filled.
        ground : f32 or f64 [ny, nx]
            The mean height of class 2, whatever `classes` is. Every hole is filled.
        canopy : f32 or f64 [ny, nx]
            The highest point of `canopy_classes` above `ground`, and 0 where there is none. `fill` closes the gaps that
            have no points at all.
        """
        return self._invoke("rasterize", locals())

    @computes
    def merge(
        self,
        objects: ObjectInput,
        **options: Unpack[Options],
    ) -> Any:
        """Join clouds, meshes, polylines or aligned raster tiles into one.

        Any other field that takes only such objects joins several in the same way, so this is needed only to keep or
        save the whole. The order stays, and so does every field: an input that lacks one gets NaN, null, or 0 for whole
        numbers. All are brought into the coordinate system of the first that has one. Where tiles overlap, the last
        that has a value wins; between them there is NaN.

        Parameters
        ----------
        objects
            Several files, handles or objects of one kind.
        **options
            Any of `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.
        """
        return self._invoke("merge", locals())

    @computes
    def select(
        self,
        object: ObjectInput,
        *,
        box: ArrayInput | None = None,
        zones: ObjectInput | None = None,
        field: str | None = None,
        range: ArrayInput | None = None,
        classes: ArrayInput | None = None,
        surfaces: Sequence[str] | None = None,
        outliers: Mapping[str, Any] | None = None,
        invert: bool = False,
        **options: Unpack[Options],
    ) -> Any:
        """Keep the sites that pass every test given, with their fields.

        Each test is made on the whole object, and the order stays. NaN points, such as LAS's withheld ones, are always
        dropped. A face or a segment passes if all its vertices do. A grid's other cells become NaN, and `box` or
        `zones` crops it.

        Parameters
        ----------
        object
            What to choose from.
        box
            The low corner, then the high one, with or without z. Its sides count as inside; null leaves one open.
        zones
            Polygons, inside which a site must lie in plan.
        field
            The field that `range` tests; the default is `values`, else the only one. Alone, it must be true or not 0.
        range
            The lowest and the highest value that pass; null leaves an end open.
        classes
            The values of `classification` that pass. In LAS, 2 is the ground and 6 a building.
        surfaces
            The kinds of `face_surface` that pass, such as `RoofSurface`.
        outliers
            Drops the points of a cloud that are unusually far from their neighbours. `{}` takes the defaults.
            - `neighbors`: How many other points the mean distance is taken to.
            - `sigma`: How many standard deviations above the cloud's mean it may be.
        invert
            Keep what fails instead.
        **options
            Any of `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Summary
        -------
        kept : integer
            The points, faces, segments or cells that are left.
        dropped : integer
            The others.
        outlier_distance : number
            With `outliers`: the largest mean distance that passes.
        """
        return self._invoke("select", locals())

    @computes
    def thin(
        self,
        cloud: ObjectInput,
        spacing: float,
        **options: Unpack[Options],
    ) -> Any:
        """Keep one point of each cubic cell: the one nearest its centre.

        The points keep their coordinates, fields and order. A tie goes to the first. The cells' edges are multiples of
        `spacing`, so neighbouring tiles have the same cells.

        Parameters
        ----------
        cloud
            The points, 2D or 3D.
        spacing
            The width of a cell, in the unit of x and y, or in metres for degrees.
        **options
            Any of `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Summary
        -------
        kept : integer
            The points, faces, segments or cells that are left.
        dropped : integer
            The others.
        """
        return self._invoke("thin", locals())

    @computes
    def transform(
        self,
        object: ObjectInput,
        transform: ArrayInput,
        **options: Unpack[Options],
    ) -> Any:
        """Move a mesh, cloud, polyline or bundle.

        Normals turn with it, and other fields stay as they are. A mirror reverses the faces, so that the inside stays
        inside. A matrix that turns `up` from y to z or back, converts `units`, or is exactly the flip between RAS and
        LPS, changes that attribute too.

        Parameters
        ----------
        object
            What to move.
        transform
            An affine matrix, rows first, that acts on column vectors.
        **options
            Any of `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.
        """
        return self._invoke("transform", locals())

    @computes
    def statistics(
        self,
        object: ObjectInput,
        *,
        field: str | None = None,
        percentiles: ArrayInput = (5, 25, 50, 75, 95),
        bins: ArrayInput = 10,
        tolerance: ArrayInput | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Summarise a field: percentiles, a histogram, and the share within a tolerance.

        The figures stand in `summary` under the field's name. NaN and infinity count as no answer. The channels of a
        field such as `colors` are taken together.

        Parameters
        ----------
        object
            Any object that has fields.
        field
            Which field; the default is `values`, else the only one.
        percentiles
            Which percentiles to find.
        bins
            The histogram's number of equal bins from `min` to `max`, or its rising edges.
        tolerance
            The values that pass: t for [-t, t], or [low, high].
        **options
            Any of `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Summary
        -------
        FIELD.count : integer
            Values with an answer; `missing`, `min`, `max`, `mean` and `rms` stand beside it.
        FIELD.std : number
            The standard deviation, as `numpy.std`.
        FIELD.percentiles : [N]
            In the order asked. They are exact, and interpolated as by `numpy.percentile`.
        FIELD.histogram : object
            `edges` and `counts`, as `numpy.histogram`.
        FIELD.within : number
            With `tolerance`: the share of all values that pass. With `below`, `above` and `unanswered` it sums to 1.
        """
        return self._invoke("statistics", locals())

    @computes
    def winding_number(
        self,
        mesh: ObjectInput,
        at: ObjectInput,
        *,
        margin: float | None = None,
        beta: float = 2,
        transform: ArrayInput | None = None,
        mask: ArrayInput | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Tell inside from outside, also for a mesh with holes.

        The generalised winding number is the solid angle that the mesh covers, over 4π: 1 inside a closed surface that
        faces outward, 0 outside, and in between near a hole. A mesh with few boundary edges gets exact values, whatever
        `beta`. A site on the surface may get the value of either side.

        Parameters
        ----------
        mesh
            The surface. It may have holes, and need not be welded.
        at
            Where to ask: any object that has sites, or `{"spacing": s}` for a grid around the target.
        margin
            How far the grid of `{"spacing": s}` reaches past the target's bounding box. The default is 3 s.
        beta
            How many of its radii away a cluster of faces may be approximated. Where the surface does not overlap
            itself, the error is under 0.1 at 2 and under 0.005 at 8.
        transform
            An affine matrix, rows first, that moves the sites.
        mask
            One entry per site, or a raster or volume, which is read where the sites are. Where it is 0, false or nodata
            there is no answer.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        winding : f32 [sites]
            The generalised winding number.
        """
        return self._invoke("winding_number", locals())

    @computes
    def self_intersections(
        self,
        mesh: ObjectInput,
        *,
        beta: float = 2,
        **options: Unpack[Options],
    ) -> Any:
        """Find the faces of a solid that cross others, or lie inside it.

        A face counts when it passes through another by more than a millionth of the mesh's size, or when it is buried:
        the winding number at its centroid, the face itself left out, is below 0 or above 1 by more than 0.001. On a
        sound closed surface that number is 0.5. Faces that only touch do not count.

        Parameters
        ----------
        mesh
            The surface. It may have holes, and need not be welded.
        beta
            How many of its radii away a cluster of faces may be approximated. Where the surface does not overlap
            itself, the error is under 0.1 at 2 and under 0.005 at 8.
        **options
            Any of `outputs`, `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        face_intersecting : bool [faces]
            Whether the face counts.

        Summary
        -------
        intersecting : integer
            How many faces count.
        """
        return self._invoke("self_intersections", locals())

    @computes
    def isosurface(
        self,
        grid: ObjectInput,
        *,
        field: str | None = None,
        level: float = 0,
        inside: Literal["below", "above", "auto"] = "auto",
        **options: Unpack[Options],
    ) -> Any:
        """Extract the surface of a volume as a mesh.

        The mesh is welded, in world coordinates (f64), and faces outward whatever the handedness of the grid's axes. It
        is closed except at the edge of the grid and at cells that touch a NaN, which are skipped. A value equal to
        `level` is outside. The mesh is manifold, also when rounded to float32, unless it lies over 100,000 cells from
        the origin. Its size is not known beforehand, so `estimate` only guesses at `result_bytes`.

        Parameters
        ----------
        grid
            A 3D grid.
        field
            Which field; the default is `values`, else the only one.
        level
            The value on the surface.
        inside
            Which values are inside: those `below` the level, or `above` it. `auto` takes `below` at level 0 and for a
            field named `distance`; `above` for other medical, MRC and integer volumes; and otherwise the side that has
            less of the grid's border.
        **options
            Any of `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Summary
        -------
        vertices : integer
            How many the mesh has.
        faces : integer
            How many the mesh has.
        """
        return self._invoke("isosurface", locals())

    @computes
    def offset(
        self,
        mesh: ObjectInput,
        distance: float,
        *,
        spacing: float | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Grow or shrink a solid, into a closed mesh.

        Holes are spanned, bodies that overlap become one, and faces buried inside do not count. The result is right to
        a fraction of a cell, and sharp edges are rounded by that much.

        Parameters
        ----------
        mesh
            The surface. It may have holes, and need not be welded.
        distance
            How far to grow it. Below 0 it shrinks, and 0 only repairs it.
        spacing
            The size of the grid's cells, and so of the smallest detail that survives. The default is a quarter of
            `distance`, as far as that gives between 2 and 32 million cells.
        **options
            Any of `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Summary
        -------
        vertices : integer
            How many the mesh has.
        faces : integer
            How many the mesh has.
        spacing : number
            The size of the cells that were used.
        """
        return self._invoke("offset", locals())

    @computes
    def thickness(
        self,
        mesh: ObjectInput,
        *,
        at: ObjectInput | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Measure how thick a solid's walls are.

        From the point of the surface that is closest to each site, a ray goes inward along the face's normal until it
        leaves the solid. Bodies that touch or overlap count as one.

        Parameters
        ----------
        mesh
            The surface. It may have holes, and need not be welded.
        at
            Where to ask: any object that has sites, or `{"spacing": s}` for points that far apart on the faces. The
            default is about 100,000 such points.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        thickness : f32 [sites]
            The ray's length; NaN if it leaves through a hole, or starts on a buried face.
        """
        return self._invoke("thickness", locals())

    @computes
    def inspect(
        self,
        part: ObjectInput,
        scan: ObjectInput,
        tolerance: float,
        *,
        align: bool = True,
        max_distance: float | None = None,
        min_within: float = 0.99,
        **options: Unpack[Options],
    ) -> Any:
        """Compare a scan with its design, and say whether the part passes.

        The scan is placed by the method `align`, and each point is measured to the nearest surface that faces the same
        way. Its normals are estimated if it has no sound ones. A point beyond `max_distance` is still measured if it
        lies straight over or under a parallel face that the scan does not show there: that is a deep pit or a tall
        bump. So is a surface that goes on from the part where the design has none, as over a hole that was not drilled.
        The result is the moved scan. With `format: "html"` it is a report in one file.

        Parameters
        ----------
        part
            The design.
        scan
            The scan of the real part, in any pose. It may be partial, and may show a table or a clamp.
        tolerance
            How far a point may be from the design, either way, in its units.
        align
            Whether to find the best fit first. Turn it off for a scan that is in place.
        max_distance
            Points farther than this from the part get no answer, unless they are a deep defect. The default is 20 times
            `tolerance`.
        min_within
            The share of the answered points that must be within `tolerance` for the part to pass.
        **options
            Any of `outputs`, `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        deviation : f32 [sites]
            Positive where there is too much material.

        Summary
        -------
        passed : bool
            Whether `min_within` of the answered points are within `tolerance`.
        within : number
            The share of all points that are within it. With the next three it sums to 1.
        above : number
            The share with too much material.
        below : number
            The share with too little.
        unanswered : number
            The share that is no part of the part, such as the table.
        coverage : number
            The share of the part's surface that the scan has seen. The verdict says nothing of the rest.
        transform : [4, 4]
            The move of the scan.
        unconstrained : integer
            How many motions the shapes leave free, as the method `align` counts them.
        max_distance : number
            The one that was used.
        """
        return self._invoke("inspect", locals())

    @computes
    def cast_rays(
        self,
        scene: ObjectInput,
        at: ObjectInput,
        directions: ArrayInput,
        *,
        margin: float | None = None,
        min_distance: float | None = None,
        max_distance: float | None = None,
        mask: ArrayInput | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Find the first face of a mesh along a ray from each site.

        Both sides of a face count. No ray slips between faces that share an edge or a vertex; of those that are equally
        near, the lowest index is given.

        Parameters
        ----------
        scene
            The mesh that the rays may hit.
        at
            Where to ask: any object that has sites, or `{"spacing": s}` for a grid around the target.
        margin
            How far the grid of `{"spacing": s}` reaches past the target's bounding box. The default is 3 s.
        directions
            One direction for all sites, or one for each, of any length. A site whose own is zero or NaN has no answer.
        min_distance
            Nearer faces are passed through. By default only those that the site lies on are; 0 hits them too.
        max_distance
            Farther faces are not hit.
        mask
            One entry per site, or a raster or volume, which is read where the sites are. Where it is 0, false or nodata
            there is no answer.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        distance : f32 [sites]
            The length of the ray up to the hit; NaN for a miss.
        hit : f32 or f64 [sites, 3]
            Where the hit is.
        index : i32 [sites]
            The face that is hit; -1 for a miss.
        weights : f32 [sites, 3]
            The weights of that face's vertices at the hit.
        normal : f32 [sites, 3]
            The face's own unit normal, whichever side is hit.
        """
        return self._invoke("cast_rays", locals())

    @computes
    def distance_map(
        self,
        scene: ObjectInput,
        *,
        direction: ArrayInput | None = None,
        spacing: ArrayInput | None = None,
        shape: ArrayInput | None = None,
        corner: ArrayInput | None = None,
        x_range: ArrayInput | None = None,
        y_range: ArrayInput | None = None,
        min_distance: float = 0,
        max_distance: float | None = None,
        camera: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Render a mesh as a grid of distances, heights or depths.

        Straight down, the grid is north-up and lies at z = 0, so `height` is a surface model. In any other direction
        its cell centres are where the rays start, and its rows run from the top down.

        Parameters
        ----------
        scene
            The mesh that the rays may hit.
        direction
            Of the parallel rays, of any length. The default is straight down, `[0, 0, -1]`. Without this, `corner` and
            `camera`, a mesh with `up: "y"` is first stood upright.
        spacing
            The size of a cell: one number, or x and y.
        shape
            In place of `spacing`: the number of rows and of columns.
        corner
            The outer corner of the first cell of a rectangle from which the rays start. Without it they start from a
            plane that touches the mesh and just covers it.
        x_range
            The rectangle's side along a row, as a vector from `corner`.
        y_range
            Its side along a column.
        min_distance
            Nearer faces are passed through. Below 0, faces behind the start count too.
        max_distance
            Farther faces are not hit.
        camera
            A pinhole camera, in place of parallel rays.
            - `width`: In pixels. `back_project` can take it from the grid.
            - `height`: In pixels. `back_project` can take it from the grid.
            - `fx`: The focal length along x, in pixels.
            - `fy`: The focal length along y, in pixels.
            - `cx`: The principal point. As in COLMAP, the first pixel's centre is (0.5, 0.5): add 0.5 to OpenCV's
              value.
            - `cy`: As `cx`, downwards.
            - `pose`: From the world to the camera, whose x is right, y down and z forward. The default is the identity.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        distance : f32 [rows, columns]
            The length of the ray up to the hit; NaN for a miss.
        height : f32 [rows, columns]
            The hit's z.
        index : i32 [rows, columns]
            The face that is hit; -1 for a miss.
        weights : f32 [rows, columns, 3]
            The weights of that face's vertices at the hit.
        normal : f32 [rows, columns, 3]
            The face's own unit normal, in the world.
        depth : f32 [rows, columns]
            With `camera`, and then the default: the hit's z in the camera's frame.
        """
        return self._invoke("distance_map", locals())

    @computes
    def back_project(
        self,
        grid: ObjectInput,
        camera: Mapping[str, Any],
        *,
        field: str | None = None,
        scale: float = 1,
        **options: Unpack[Options],
    ) -> Any:
        """Turn a depth map into a cloud.

        The cloud has one point for each pixel with a reading, row by row. A depth that is 0, negative or not finite is
        no reading.

        Parameters
        ----------
        grid
            The depth map: each pixel's z in the camera's frame.
        field
            The default is `depth`, else `values`, else the only field.
        camera
            The camera that took it.
            - `width`: In pixels. `back_project` can take it from the grid.
            - `height`: In pixels. `back_project` can take it from the grid.
            - `fx`: The focal length along x, in pixels.
            - `fy`: The focal length along y, in pixels.
            - `cx`: The principal point. As in COLMAP, the first pixel's centre is (0.5, 0.5): add 0.5 to OpenCV's
              value.
            - `cy`: As `cx`, downwards.
            - `pose`: From the world to the camera, whose x is right, y down and z forward. The default is the identity.
        scale
            Multiplies the stored depths: 0.001 for millimetres to metres.
        **options
            Any of `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.
        """
        return self._invoke("back_project", locals())

    @computes
    def sample(
        self,
        mesh: ObjectInput,
        spacing: float,
        **options: Unpack[Options],
    ) -> Any:
        """Spread points evenly over a mesh.

        The cloud always has all four outputs. The areas add up to the mesh's, and on a face larger than a square, to
        the face's.

        Parameters
        ----------
        mesh
            The surface.
        spacing
            There is about one point for each square of this side.
        **options
            Any of `outputs`, `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        points : f32 or f64 [points, 3]
            Of the type of the vertices.
        normals : f32 [points, 3]
            The unit normal of each point's face.
        area : f32 [points]
            How much of the surface each point stands for.
        index : i32 [points]
            Each point's face.
        """
        return self._invoke("sample", locals())

    @computes
    def sky_view(
        self,
        scene: ObjectInput,
        *,
        at: ObjectInput | None = None,
        mask: ArrayInput | None = None,
        orientation: Literal["horizontal", "surface", "auto"] = "auto",
        lift: float | None = None,
        max_distance: float | None = None,
        z_scale: float | None = None,
        terrain: ObjectInput | None = None,
        canopy: ObjectInput | None = None,
        canopy_base: ObjectInput | None = None,
        trunk_share: float = 0.25,
        transmissivity: float = 0.03,
        weighting: Literal["cosine", "solid_angle", "overcast"] = "cosine",
        azimuths: int = 64,
        rays: int = 577,
        patches: Literal["tregenza", "reinhart"] | Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Measure how much of the sky each site sees.

        Only sky above the horizontal counts, and a tilted surface is measured against an open horizontal one. A
        raster's heights stand at its cell centres, and a ray is tested wherever it crosses a row or column of them.
        Nodata blocks nothing, and the sky is open past the edge. With a `crs`, far ground falls away with the Earth. A
        site below a raster's surface is moved out by the shortest way, unless it is lower than all 3 × 3 cells around
        it by more than half a cell and more than 0.25 m. Then it has no answer.

        Parameters
        ----------
        scene
            A mesh, or a raster of heights. Distances are true lengths on the ground, in the unit of its x and y, or in
            metres if those are degrees.
        at
            Where to ask: any object that has sites. On a raster the default is its cells, sites without a height stand
            on its surface, and `{"spacing": s}` is a raster of the same extent. On a mesh it is required, and
            `{"spacing": s}` spreads points over the faces.
        mask
            One entry per site, or a raster or volume, which is read where the sites are. Where it is 0, false or nodata
            there is no answer.
        orientation
            Which way the observers face. `surface` follows the sites' `normals`, or their `tilt` and `azimuth` in
            degrees from true north, or else a raster's slope. `auto` is that for sites that have those fields, and in
            `sunlight` for a raster's own cells with no `lift`; all others are `horizontal`.
        lift
            How far off the surface the observers are. The default is 0 on a raster, and on a mesh just enough not to
            hit it, even from 2 cm behind the face that a site looks out of.
        max_distance
            Nothing farther away casts shade. On a raster it is measured on the level. The default is no limit.
        z_scale
            Multiplies a raster's heights, its canopy's and its sites', in place of the vertical unit that it declares.
        terrain
            A raster of the bare ground around a mesh scene, which adds the ground and the far horizon.
        canopy
            Heights of trees above the ground, on the cells of a raster scene or `terrain` that has none; 0 or nodata
            where there is no tree. Less than 0.001 counts as 0.
        canopy_base
            The ground that the trees stand on, on the same cells. Without it they stand on the scene, and a crown that
            reaches up to 10 m over a wall stands on the lower side.
        trunk_share
            The lowest share of a tree's height, which is clear.
        transmissivity
            The share of the light that passes the canopy, however many trees a ray meets.
        weighting
            `cosine` gives the view factor, as in UMEP; `solid_angle` the visible share of the dome, as in RVT and
            GRASS. `overcast` is the CIE standard overcast sky, so a wall's value is its vertical sky component.
        azimuths
            On a raster, in how many directions the horizon is found. The kth of n is 360k/n degrees clockwise from +y.
        rays
            On a mesh, how many rays each site casts; four times as many under the `overcast` sky.
        patches
            Cast one ray to each patch of sky instead, and answer with the visible share of their radiation. `tregenza`
            (145 patches) and `reinhart` (577) follow `weighting`; their rings run from the horizon up, each clockwise
            from +y.
            - `directions`: Towards each patch, of any length: x is east, y north and z up.
            - `radiation`: Each patch's weight.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        sky_view : f32 [sites]
            1 on an open plain, 0.5 on an open wall and 0 under a roof.
        horizon : f32 [sites, azimuths]
            On a raster: the ground's elevation angle, negative where it falls away, and -90 where there is none.
        visible : u8 [sites, ⌈patches / 8⌉]
            With `patches`: bit p, lowest first, is set where that ray reaches the sky, through a canopy or not.
        hit_distance : f32 [sites, patches]
            With `patches`: how far each ray gets.
        hit_index : i32 [sites, patches]
            With `patches`: the face that it meets, or the cell, counted row by row.

        Summary
        -------
        buried : integer
            How many sites lie too far below a raster's surface to be answered.
        """
        return self._invoke("sky_view", locals())

    @computes
    def sunlight(
        self,
        scene: ObjectInput,
        *,
        at: ObjectInput | None = None,
        mask: ArrayInput | None = None,
        orientation: Literal["horizontal", "surface", "auto"] = "auto",
        lift: float | None = None,
        max_distance: float | None = None,
        z_scale: float | None = None,
        terrain: ObjectInput | None = None,
        canopy: ObjectInput | None = None,
        canopy_base: ObjectInput | None = None,
        trunk_share: float = 0.25,
        transmissivity: float = 0.03,
        weather: ObjectInput | None = None,
        start: str | date | None = None,
        end: str | date | None = None,
        every: Literal["month", "day", "hour"] | None = None,
        time: str | None = None,
        min_elevation: float = 0,
        step: float = 10,
        utc_offset: float | None = None,
        latitude: float | None = None,
        longitude: float | None = None,
        north: float | None = None,
        albedo: float = 0.2,
        **options: Unpack[Options],
    ) -> Any:
        """Add up the hours of sun, and with weather the energy, that each site gets over a period.

        The sun's position is right to 0.02°, without refraction. Over more than 720 steps, positions within 1.5° of
        each other share one ray, so a long period costs no more than a year.

        Parameters
        ----------
        scene
            A mesh, or a raster of heights. Distances are true lengths on the ground, in the unit of its x and y, or in
            metres if those are degrees.
        at
            Where to ask: any object that has sites. On a raster the default is its cells, sites without a height stand
            on its surface, and `{"spacing": s}` is a raster of the same extent. On a mesh it is required, and
            `{"spacing": s}` spreads points over the faces.
        mask
            One entry per site, or a raster or volume, which is read where the sites are. Where it is 0, false or nodata
            there is no answer.
        orientation
            Which way the observers face. `surface` follows the sites' `normals`, or their `tilt` and `azimuth` in
            degrees from true north, or else a raster's slope. `auto` is that for sites that have those fields, and in
            `sunlight` for a raster's own cells with no `lift`; all others are `horizontal`.
        lift
            How far off the surface the observers are. The default is 0 on a raster, and on a mesh just enough not to
            hit it, even from 2 cm behind the face that a site looks out of.
        max_distance
            Nothing farther away casts shade. On a raster it is measured on the level. The default is no limit.
        z_scale
            Multiplies a raster's heights, its canopy's and its sites', in place of the vertical unit that it declares.
        terrain
            A raster of the bare ground around a mesh scene, which adds the ground and the far horizon.
        canopy
            Heights of trees above the ground, on the cells of a raster scene or `terrain` that has none; 0 or nodata
            where there is no tree. Less than 0.001 counts as 0.
        canopy_base
            The ground that the trees stand on, on the same cells. Without it they stand on the scene, and a crown that
            reaches up to 10 m over a wall stands on the lower side.
        trunk_share
            The lowest share of a tree's height, which is clear.
        transmissivity
            The share of the light that passes the canopy, however many trees a ray meets.
        weather
            Hourly irradiance, such as an EPW file. It is matched by month, day and hour, whatever its year.
        start
            When the period begins, in ISO 8601: `2025-06-21` or `2025-06-21T08:00+02:00`. With `weather`, the default
            is the start of its year, or of the year of `end`. Without either, weather of less than a year gives its own
            span.
        end
            The period runs up to this; a date means the start of that day. With `weather`, the default is the end of
            the year.
        every
            Gives each output a last axis, with an entry for each month, day or hour of local time. A GeoTIFF then has a
            band for each, and a CSV a row for each site and period.
        time
            An instant in place of a period, for the output `lit`.
        min_elevation
            A sun below so many degrees gives no hours and no light of its own, as EN 17037 asks.
        step
            Minutes between the sun's positions; each is the middle of its step. At most 60 are taken, and with
            `weather` 10.
        utc_offset
            Hours ahead of UTC, for a time that has no offset. The default is the weather's.
        latitude
            Degrees north. The default is the scene's centre, by its `crs`, else the weather's. Without it, weather from
            over 500 km away is refused.
        longitude
            Degrees east, with the same default.
        north
            Degrees clockwise from +y to true north. The default is what the scene's `crs` says, else 0.
        albedo
            The share of the light that the surroundings reflect.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        sun_hours : f32 [sites]
            Hours with the sun in view, clouds aside. Under a canopy they count by its share.
        irradiation : f32 [sites]
            With `weather`: the sum of the next three, in kWh/m².
        direct : f32 [sites]
            From the sun's disc.
        diffuse : f32 [sites]
            From the part in view of the all-weather sky of Perez (1993). An open plane gets what his model of 1990
            gives.
        reflected : f32 [sites]
            From the surroundings, lit as they are, over one diffuse bounce or more. Below the horizon, what a ray does
            not hit is open, lit ground. Crowns reflect nothing.
        lit : f32 [sites]
            With `time`, whose default output it is: 1 in the sun and 0 in shade.

        Summary
        -------
        buried : integer
            As for `sky_view`.
        periods : list
            With `every`: when each period starts, in ISO 8601.
        """
        return self._invoke("sunlight", locals())

    @computes
    def summarize(
        self,
        object: ObjectInput,
        zones: ObjectInput,
        *,
        fields: Sequence[str] | None = None,
        scene: ObjectInput | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Make a table of each zone's area, tilt and values, such as the energy on each roof.

        There is a row for each zone, and for each `period` if the fields have them. It has the polygons' properties or
        the zone's value and `name`; `count`, of the sites that have a value; their `area` in true m², along the slope;
        their mean `tilt`; the `azimuth` of their mean normal, from true north; and for each field `NAME_mean` by area,
        `NAME_min`, `NAME_max` and `NAME_total`, the sum of value × area. A cell is in a polygon if its centre is.
        Points need a field `area`, as `sample` gives; without it they weigh alike and have no totals. The table is
        written as CSV, or with polygons as GeoJSON.

        Parameters
        ----------
        object
            A raster, a cloud such as a mesh's samples, or a mesh, whose faces then count.
        zones
            Polygons, or the name of a field of whole numbers or text, such as `face_object`.
        fields
            Which fields to add up. The default is all that hold measures.
        scene
            For a raster: the heights that give its cells their slopes. Without it, areas are in plan.
        **options
            Any of `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Summary
        -------
        zones : integer
            How many there are.
        empty : integer
            How many of them hold no site that has a value.
        """
        return self._invoke("summarize", locals())

    @computes
    def bundle_adjust(
        self,
        bundle: ObjectInput,
        *,
        refine: Sequence[Literal["poses", "points", "focal", "distortion", "principal_point", "rig"]] = ("poses",
            "points", "focal", "distortion"),
        fixed_cameras: Labels | None = None,
        fixed_points: ArrayInput | None = None,
        fixed_lenses: ArrayInput | None = None,
        loss: Literal["none", "huber", "cauchy"] = "none",
        loss_scale: float = 1,
        weights: ArrayInput | None = None,
        max_error: float | None = None,
        min_angle: float | None = None,
        control: Mapping[str, Any] | str | PathLike[str] | None = None,
        camera_priors: Mapping[str, Any] | str | PathLike[str] | None = None,
        max_iterations: int = 100,
        tolerance: float = 1e-06,
        time_limit: float | None = None,
        solver: Literal["auto", "direct", "iterative"] = "auto",
        **options: Unpack[Options],
    ) -> Any:
        """Refine cameras and points, so that the points project onto their observations.

        The cost is half the sum of squared pixel errors, after the loss, plus ½ Σ ((x − position) / sigma)² for the
        control points and priors that fit. A point that starts behind its cameras is triangulated first. With `poses`,
        an observation that is still behind is left out; with BAL's `cameras` it counts.

        Unless poses or points are fixed, the bundle is first moved onto the control and the priors by a similarity.
        Without them it is put back onto its own cameras in the end.

        Parameters
        ----------
        bundle
            The cameras, points and observations.
        refine
            What may change. `rig` is where a rig's cameras sit in it. BAL's `cameras` have no principal point.
        fixed_cameras
            Images, by index or name, whose row of `poses` or of `cameras` comes back bit for bit.
        fixed_points
            Indices of points that come back bit for bit.
        fixed_lenses
            Indices of lenses that come back bit for bit. With `cameras`, each camera has its own.
        loss
            How large errors are damped, as Ceres defines it.
        loss_scale
            The error, in pixels, at which the loss sets in.
        weights
            What multiplies each observation's cost: 1 / sigma² in pixels. 0 leaves it out.
        max_error
            Cleans the bundle: observations with a greater error, in pixels, are removed.
        min_angle
            Cleans the bundle: points whose rays meet at less than this, in degrees, are removed.
        control
            Ground control and check points, or a file of them.
            - `file`: OpenDroneMap's `gcp_list.txt`, in place of `position` and `marks`.
            - `position`: The surveyed positions.
            - `sigma`: The standard deviation of the positions, in their unit, or in metres for degrees: one number, one
              for each axis, or a row for each position. It is required, but for a file: 0.01 m across and 0.1 m in
              height.
            - `check`: The check points, which are measured afterwards and exert no pull: true or false for each
              position, or a file's names for them. Names that begin with `CHK-` are check points too.
            - `marks`: Where the points are seen.
            - `marks.control`: Which surveyed point each mark shows: a row of `position`.
            - `marks.image`: The image that each mark is in, by index or name.
            - `marks.pixel`: Where it is in that image, measured as the observations are.
            - `crs`: The positions' system, with the longitude or the easting first. By default it is the file's, WGS 84
              for positions that can only be degrees, or else that of the other inputs.
            - `looking`: Which way the cameras look, which settles the turn about positions that lie on one line. By
              default it is told from the bundle. `up` also allows the ground to be above the cameras.
        camera_priors
            GPS fixes of the cameras, or a file of them.
            - `file`: OpenDroneMap's `geo.txt`, in place of `image` and `position`.
            - `image`: The image of each fix, by index or name.
            - `position`: The measured positions of the cameras' antennas.
            - `sigma`: The standard deviation of the positions, in their unit, or in metres for degrees: one number, one
              for each axis, or a row for each position. It is required, but for a file: its own accuracies, or else 3
              m.
            - `lever_arm`: The antenna's place in the camera's frame, in the unit of `sigma`. With `poses` that is
              right, down and ahead; with `cameras` right, up and behind.
            - `crs`: The positions' system, with the longitude or the easting first. By default it is the file's, WGS 84
              for positions that can only be degrees, or else that of the other inputs.
            - `looking`: Which way the cameras look, which settles the turn about positions that lie on one line. By
              default it is told from the bundle. `up` also allows the ground to be above the cameras.
        max_iterations
            The most steps to try in one adjustment, rejected ones included. 0 only evaluates.
        tolerance
            Stop when a step lowers the cost by less than this share.
        time_limit
            Seconds after which the best result so far is returned.
        solver
            `direct` factors the cameras' matrix, which suits a few hundred cameras, or long chains. `iterative` never
            forms it, which suits large, well-connected problems and small memory. `auto` estimates which is faster.
        **options
            Any of `outputs`, `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        bundle : object
            The refined bundle, in the form it came in. It is always returned.
        residuals : float [observations, 2]
            Projected minus observed, in pixels; NaN where one forms no image.
        point_covariance : f64 [points, 3, 3]
            Of each point; NaN where its rays do not meet.
        pose_covariance : f64 [cameras, 6, 6]
            Of the rotation vector and the translation in each row of `poses` or `cameras`.
        centre_covariance : f64 [cameras, 3, 3]
            Of each camera's centre.

        Summary
        -------
        initial_cost : number
            The cost at the start, after `transform`.
        final_cost : number
            The cost at the end, without what was removed or rejected.
        initial_rms : number
            √mean(dx² + dy²) over the bundle's observations, in pixels, before the loss.
        final_rms : number
            The same at the end.
        sigma0 : number
            The estimated noise of one coordinate of an observation of weight 1, in pixels.
        iterations : integer
            Steps tried, in the adjustments that led to the result.
        stop_reason : string
            `converged`, `max_iterations` or `time_limit`.
        behind_camera : integer
            Observations that start at or behind their camera's plane.
        history : list
            After each iteration, the `cost` and the `ms` since the start.
        removed : object
            How many `observations` and `points` cleaning removed.
        control : [control points, 3]
            Where each surveyed point's marks alone put it, minus where it was surveyed; NaN where they do not place it.
        control_names : list
            The names of those points, if they came from a file.
        check_rms : [3]
            The RMS of the check points' rows, for each axis.
        priors : [fixes, 3]
            Each antenna's adjusted position plus `prior_shift`, minus its fix.
        prior_shift : [3]
            What all fixes read more than the control implies, if there are both.
        rejected : object
            The `control` points and the `priors` that did not fit and were left out: by name if they were given by
            name, else by row.
        crs : string
            The system of the result, if the control or the priors have one.
        reprojected : object
            The `input` that was reprojected, the `operation` and its `accuracy` in metres.
        transform : [4, 4]
            The similarity that moved the bundle onto the control and priors, if one did.
        """
        return self._invoke("bundle_adjust", locals())

    @computes
    def convolve(
        self,
        grid: ObjectInput,
        *,
        field: str | None = None,
        kernel: ArrayInput | None = None,
        sigma: ArrayInput | None = None,
        border: Literal["reflect", "nearest", "mirror", "wrap", "constant"] = "reflect",
        border_value: float = 0,
        **options: Unpack[Options],
    ) -> Any:
        """Filter a grid with any kernel, or with a Gaussian.

        The result is that of `scipy.ndimage.convolve`, or of `gaussian_filter`, which ends at 4 σ. A NaN spreads as far
        as the kernel has weights other than 0.

        Parameters
        ----------
        grid
            A 2D or 3D grid.
        field
            Which of its fields. The default is `values`, else the only one.
        kernel
            Weights of any size, with as many axes as the grid.
        sigma
            Instead of `kernel`: a Gaussian's width in cells, as one number or one for each axis in NumPy order.
        border
            What lies past the edges, as in `scipy.ndimage`.
        border_value
            The value of the border `constant`.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        values : f32 [sites]
            The filtered field, each channel by itself.
        """
        return self._invoke("convolve", locals())

    @computes
    def gradient(
        self,
        grid: ObjectInput,
        *,
        field: str | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Find the slope of a field at every cell.

        The differences are those of `numpy.gradient`: central, and one-sided on the edges. Along an axis of one cell
        they are 0. A field's channels come before the gradient's own axis.

        Parameters
        ----------
        grid
            A 2D or 3D grid.
        field
            Which of its fields. The default is `values`, else the only one.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        gradient : f32 [sites, 2 or 3]
            Along the world's x, y and z, per true length on the ground; per metre for a grid in degrees.
        magnitude : f32 [sites]
            Its length.
        """
        return self._invoke("gradient", locals())

    @computes
    def curvature(
        self,
        grid: ObjectInput,
        *,
        field: str | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Find the curvature of the level surface through every cell.

        A sphere's signed distance gives +1/r. There is no answer where the gradient is zero. In 2D, `mean`, `k1` and
        `k2` are all the curvature of the level line, and `gaussian` is 0.

        Parameters
        ----------
        grid
            A 2D or 3D grid.
        field
            Which of its fields. The default is `values`, else the only one.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        mean : f32 [sites]
            The mean of the principal curvatures, per world unit.
        gaussian : f32 [sites]
            Their product.
        k1 : f32 [sites]
            The greater one.
        k2 : f32 [sites]
            The lesser one.
        """
        return self._invoke("curvature", locals())

    @computes
    def resample(
        self,
        grid: ObjectInput,
        *,
        field: str | None = None,
        at: ObjectInput | None = None,
        transform: ArrayInput | None = None,
        order: int = 1,
        border: Literal["reflect", "nearest", "mirror", "wrap", "constant"] | None = None,
        border_value: float | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Read a grid at other places: move it, scale it, cut it obliquely, or probe it at points.

        The result is that of `scipy.ndimage.map_coordinates`, with `wrap` as its `grid-wrap`. There is no answer where
        a cell that has any weight is NaN. Sites in another frame are converted after `transform`.

        Parameters
        ----------
        grid
            A 2D or 3D grid.
        field
            Which of its fields. The default is `values`, else the only one.
        at
            Where to ask: any object that has sites, or `{"spacing": s}` for cells of that size from the grid's first
            centre to its last, along its own axes. The default is the grid's own cells.
        transform
            An affine matrix, rows first, that takes each site to where the grid is read. A grid result lies where `at`
            does.
        order
            0 for the nearest cell, 1 for linear, 3 for a cubic B-spline.
        border
            What lies past the outermost centres, as in `scipy.ndimage`. By default the outermost cells answer up to
            their outer edge, as in GDAL and ITK, and `constant` begins there.
        border_value
            The value of the border `constant`. By default there is no answer there: NaN, or 0 in an integer type.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        values : f32 [sites]
            The field at each site; order 0 keeps its type.
        """
        return self._invoke("resample", locals())

    @computes
    def reorient(
        self,
        grid: ObjectInput,
        operation: Literal["transpose", "flip_horizontal", "flip_vertical", "rotate"],
        *,
        field: str | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Transpose, flip or rotate the array of each slice.

        The grid's origin, spacing and axes change with it, so every cell stays where it is in the world.

        Parameters
        ----------
        grid
            A 2D or 3D grid.
        field
            Which of its fields. The default is `values`, else the only one.
        operation
            What to do to each slice; `rotate` is `numpy.rot90`.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        values : as the field
            The new grid's values.
        """
        return self._invoke("reorient", locals())

    @computes
    def crop(
        self,
        grid: ObjectInput,
        *,
        field: str | None = None,
        start: ArrayInput | None = None,
        stop: ArrayInput | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Cut a block or a slice out of a grid.

        Every cell stays where it is in the world, and a slice of a volume is a volume one cell thick.

        Parameters
        ----------
        grid
            A 2D or 3D grid.
        field
            Which of its fields. The default is `values`, else the only one.
        start
            The first cell, in NumPy order. Axes that are left out start at 0.
        stop
            One past the last cell. Axes that are left out run to their end.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        values : as the field
            The new grid's values.
        """
        return self._invoke("crop", locals())

    @computes
    def paste(
        self,
        grid: ObjectInput,
        patch: ObjectInput,
        *,
        field: str | None = None,
        start: ArrayInput | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Copy a grid, with a block or a slice replaced.

        Parameters
        ----------
        grid
            A 2D or 3D grid.
        field
            Which of its fields. The default is `values`, else the only one.
        patch
            A grid or an array, with the field's channels and values that its type holds. A 2D patch is one slice of a
            volume.
        start
            Where the patch's first cell goes, in NumPy order. Axes that are left out start at 0.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        values : as the field
            The new grid's values.
        """
        return self._invoke("paste", locals())

    @computes
    def fill(
        self,
        grid: ObjectInput,
        *,
        field: str | None = None,
        value: float | None = None,
        slice_values: ArrayInput | None = None,
        min: float | None = None,
        max: float | None = None,
        seed: int | None = None,
        dtype: Literal["bool", "u8", "i8", "u16", "i16", "u32", "i32", "i64", "f32", "f64"] | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Make values for a grid, which needs only a `shape`.

        Parameters
        ----------
        grid
            A 2D or 3D grid.
        field
            Which of its fields. The default is `values`, else the only one.
        value
            One value for every cell; `null` is NaN.
        slice_values
            Or one for each entry of the first axis.
        min
            Or uniform random numbers, from this. The default is 0.
        max
            Floats stay below this, and integers reach it. The default is 1.
        seed
            A number depends only on this and on its cell. The default is 0.
        dtype
            The default is the field's type, or `f32` if the grid has no field.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        values : `dtype` [sites]
            With the field's channels, if it has any.
        """
        return self._invoke("fill", locals())

    @computes
    def negate(
        self,
        grid: ObjectInput,
        *,
        field: str | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """Make the photographic negative of an integer image.

        The least value of the type changes places with the greatest. The last of two or four channels is alpha, and
        stays.

        Parameters
        ----------
        grid
            A 2D or 3D grid.
        field
            Which of its fields. The default is `values`, else the only one.
        **options
            Any of `outputs`, `keep`, `format`, `parts`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Outputs
        -------
        values : as the field
            The new grid's values.
        """
        return self._invoke("negate", locals())

    @computes
    def picture(
        self,
        object: ObjectInput,
        *,
        field: str | None = None,
        colormap: Literal["viridis", "magma", "inferno", "plasma", "gray", "coolwarm"] | None = None,
        range: ArrayInput | None = None,
        view: Literal["oblique", "top", "bottom", "front", "back", "left", "right"] | Mapping[str, Any] | None = None,
        mesh: ObjectInput | None = None,
        width: int = 900,
        legend: bool = True,
        **options: Unpack[Options],
    ) -> Any:
        """Draw an object as a PNG, with a colour scale.

        A raster is drawn as a map, a volume as a slice, a mesh or a cloud shaded, a polyline as lines, a bundle as
        points and cameras, and a weather as days by hours. Where there is no answer, it is hatched in grey. With `keep`
        or another `format`, the picture is a grid of RGB `values`.

        Parameters
        ----------
        object
            What to draw.
        field
            What gives the colours: a field, or `z`. The default is `values`, else a method's output, else `colors`,
            else the only field. A vector is shown by its length.
        colormap
            The default is `coolwarm`, centred on zero, for a field with both signs other than a height; else `viridis`.
            They resemble Matplotlib's maps of these names.
        range
            The low and the high end of the scale. By default it spans the values shown, less any far outliers. An end
            with values beyond it is drawn as an arrow.
        view
            From where to look; `front` looks north, which is +y, or −z where `up` is y, and `top` has north up. The
            default is `oblique`, or `top` for what is flat. A volume is cut through its middle, across the view. A
            bundle's up is that of its cameras.
            - `azimuth`: Where the viewer stands, in degrees clockwise from +y.
            - `elevation`: In degrees above the horizontal.
        mesh
            The surface that a cloud's points were spread over. It is drawn solid, in the colour of the nearest point.
        width
            In pixels. The height follows from the object.
        legend
            Whether the colour scale is drawn.
        **options
            Any of `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.
        """
        return self._invoke("picture", locals())

    @computes
    def preview(
        self,
        object: ObjectInput,
        *,
        size: int = 1000000,
        **options: Unpack[Options],
    ) -> Any:
        """Make a light copy of a large object, for looking at.

        The 3D view of the console and of notebooks shows this. A cloud keeps an even share of its points, and so does a
        bundle, which becomes a cloud. A mesh or a polyline keeps one vertex in each small cube. What is kept has its
        exact coordinates and values. Fields of more than 16 channels are left out.

        Parameters
        ----------
        object
            What to show.
        size
            The most points, faces or segments in the result.
        **options
            Any of `keep`, `format`, `estimate`, `profile`, `timeout`, `background`, `job`.

        Summary
        -------
        shown : integer
            How many points, faces or segments the result has.
        total : integer
            How many the object has.
        display : object
            How the 3D view stands the object up and colours it. Its layout may change.
        """
        return self._invoke("preview", locals())
