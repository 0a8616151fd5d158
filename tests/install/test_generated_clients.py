"""Clients that the usual generators make from /openapi.json have every method, and run the three main jobs."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import pytest
from install import main_jobs
from support.programs import need, output_of

TOOLS = Path(sys.executable).parent


@pytest.fixture
def operations(geomd, tmp_path, monkeypatch):
    """The names of all methods and pages. The document and the samples are in the working folder."""
    monkeypatch.chdir(tmp_path)
    main_jobs.write_samples(tmp_path)
    document = geomd.http.get("/openapi.json").json()
    Path("openapi.json").write_text(json.dumps(document))
    return {operation["operationId"] for path in document["paths"].values() for operation in path.values()}


def test_python(geomd, operations, tmp_path, monkeypatch):
    pytest.importorskip("openapi_python_client")
    settings = {"post_hooks": [], "content_type_overrides": {"application/x-safetensors": "application/octet-stream"}}
    Path("config.json").write_text(json.dumps(settings))
    flags = "--path openapi.json --config config.json --meta none --output-path generated --fail-on-warning"
    output_of(TOOLS / "openapi-python-client", "generate", *flags.split())
    assert {path.stem.rstrip("_") for path in Path("generated/api/default").glob("[a-z]*.py")} == operations

    monkeypatch.syspath_prepend(tmp_path)
    models, types = importlib.import_module("generated.models"), importlib.import_module("generated.types")
    client = importlib.import_module("generated").Client(geomd.url)

    def call(method, body, **headers):
        return importlib.import_module(f"generated.api.default.{method}").sync(client=client, body=body, **headers)

    def file(name):
        return types.File(Path(name).read_bytes(), name)

    part = call("put", models.PutForm([file("part.obj")])).result.handle
    inspection = call("inspect", models.InspectForm(part, file("scan.xyz"), tolerance=0.1, align=False))
    scene = call("put", models.PutForm([file("pit.asc")], object_crs="EPSG:2100")).result.handle
    sky = call("sky_view", models.SkyViewJsonBody(scene), x_request_id="mine")
    bundle = call("bundle_adjust", models.BundleAdjustForm([file("bundle.txt")]))
    center = {"center": sky.result["sky_view"][24][24]}
    main_jobs.check(inspection.summary.to_dict(), sky.summary.to_dict() | center, bundle.summary.to_dict())
    assert sky.result.crs == "EPSG:2100" and '"request_id":"mine"' in geomd.log()

    near = call("project_points", models.ProjectPointsForm(part, "[[0, 0, 12]]", outputs="distance,closest"))
    assert near.result["distance"] == [2] and near.result["closest"] == [[0, 0, 10]]
    assert call("describe", models.DescribeJsonBody(7)).code == "invalid_argument"
    job = call("project_points", models.ProjectPointsJsonBody(part, [[0, 0, 12]], background=True)).job
    assert call("job_status", models.JobStatusJsonBody(job)).result["job"] == job


def test_typescript(geomd, operations):
    pytest.importorskip("openapi_generator_cli")
    need("java", "node", "tsc")
    flags = "--generator-name typescript-fetch --input-spec openapi.json --output geomd"
    flags += " --global-property apis,models,supportingFiles,apiDocs=false,modelDocs=false"
    quick_start = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    output_of(TOOLS / "openapi-generator-cli", "generate", *flags.split(), JAVA_TOOL_OPTIONS=quick_start)
    shutil.copy(Path(__file__).parent / "consumer/main_jobs.ts", ".")
    # The generator's own code needs TypeScript 4.9 for noImplicitAny, and Debian 12 has 4.8.
    flags = "--strict --noImplicitAny false --skipLibCheck --target es2020 --module commonjs"
    output_of("tsc", *flags.split(), "main_jobs.ts")

    found = json.loads(output_of("node", "--no-warnings", "main_jobs.js", geomd.url))
    methods = {name.lower().lstrip("_") for name in found["methods"]}
    assert methods >= {name.replace("_", "") for name in operations}
    main_jobs.check(*found["summaries"])
    assert Path("refined.txt").read_text().startswith("5 40 200\n")
    assert (found["crs"], found["request"], found["refused"]) == ("EPSG:2100", "mine", 400)
    assert found["patches"] == pytest.approx(main_jobs.PIT_SKY_VIEW, abs=0.1)
