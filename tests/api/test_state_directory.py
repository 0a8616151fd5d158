"""Nothing that is not ours is removed, damage is told, and the ledger counts what the disk holds."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from compatibility import STATES, state
from support.client import refused
from support.daemon import Daemon
from support.raw import QUICK_CALL, eventually
from support.users import needs_root

FOREIGN = ["jobs/x/scan.las", "jobs/" + "0" * 32 + "/notes.txt", "temp/notes", "temp/more/1", "objects/part.stl"]


def write_all(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def content_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("names", [["jobs/x/scan.las", "temp/1"], [".profile"], ["format", "temp/1"]])
def test_a_folder_of_somebody_elses_is_refused_untouched(tmp_path, names):
    write_all(tmp_path, names)
    before = content_of(tmp_path)
    with pytest.raises(RuntimeError, match="not geomd's"):
        Daemon(state_dir=tmp_path)
    assert content_of(tmp_path) == before


def test_foreign_files_in_our_own_directory_stay(tmp_path):
    (tmp_path / "lost+found").mkdir()
    with Daemon(state_dir=tmp_path) as daemon:
        daemon.project_points(**QUICK_CALL, background=True, job="job")
        daemon.job_result(job="job")
    names = [*FOREIGN, f"jobs/{next((tmp_path / 'jobs').iterdir()).name}/mine.txt"]
    write_all(tmp_path, [*names, "temp/7"])
    with Daemon(state_dir=tmp_path) as daemon:
        daemon.job_delete(job="job")
    assert {str(path.relative_to(tmp_path)) for path in content_of(tmp_path)} == {*names, "format"}


def test_a_link_in_place_of_temp_is_not_followed(tmp_path):
    Daemon(state_dir=tmp_path / "state").stop()
    write_all(tmp_path, ["elsewhere/1"])
    (tmp_path / "state/temp").rmdir()
    (tmp_path / "state/temp").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(RuntimeError, match="must be a folder"):
        Daemon(state_dir=tmp_path / "state")
    assert (tmp_path / "elsewhere/1").exists()


@pytest.mark.parametrize("name", ["outcome.json", "job.json"])
def test_every_flipped_bit_and_every_cut_is_data_loss_and_deletes_nothing(tmp_path, name):
    with Daemon(state_dir=tmp_path) as daemon:
        jobs = [daemon.project_points(**QUICK_CALL, background=True, keep=True, job=f"j{i}").job for i in range(120)]
        kept = [daemon.job_result(job=job)["handle"] for job in jobs]
    rng = np.random.default_rng(0)
    for number, file in enumerate(sorted(tmp_path.glob(f"jobs/*/{name}"))):
        text = bytearray(file.read_bytes())
        place = number * len(text) // len(jobs)
        text[place] ^= 1 << rng.integers(8)
        file.write_bytes(text[:place] if number % 3 == 0 else text)
    before = content_of(tmp_path)
    with Daemon(state_dir=tmp_path) as daemon:
        for job, handle in zip(jobs, kept):
            assert daemon.job_status(job=job)["error"]["code"] == "data_loss"
            with refused("data_loss", saying=name):
                daemon.job_result(job=job)
            assert daemon.get(object=handle)["distance"] == [2]
        assert content_of(tmp_path) == before
        for job in jobs:
            daemon.job_delete(job=job)
        assert not list(tmp_path.glob("jobs/*")) and daemon.status()["disk_used_bytes"] == 0


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("outcome.json", lambda text: text.replace(": 1", ": 0", 1)),
        ("outcome.json", lambda text: text.replace("ended", "endef")),
        ("outcome.json", lambda text: json.dumps(json.loads(text) | {"ended": 1.7e8})),
        ("job.json", lambda text: text[:-40]),
    ],
)
def test_damage_to_a_job_of_the_first_release_is_data_loss(tmp_path, name, spoil):
    directory = state.as_if_just_written(STATES / "0.1.0", tmp_path / "state")
    folder = next(directory.glob("jobs/*/answer")).parent
    job = json.loads((folder / "job.json").read_text())["id"]
    (folder / name).write_text(spoil((folder / name).read_text()))
    with Daemon(state_dir=directory) as daemon:
        with refused("data_loss"):
            daemon.job_result(job=job)
        assert (folder / "answer").exists()
        daemon.job_delete(job=job)
        assert not folder.exists()


def test_a_background_isosurface_has_its_room_or_is_not_accepted():
    noise = np.random.default_rng(1).integers(0, 2, (40, 40, 40), dtype="u1")
    call = {"grid": {"values": noise}, "level": 0.5, "background": True}
    with Daemon("--disk", "2M") as daemon, refused("resource_exhausted", saying="--disk"):
        daemon.isosurface(**call)
    with Daemon("--disk", "8M") as daemon:
        content = daemon.job_result(job=daemon.isosurface(**call, format="stl").job).content
        assert len(content) > 8 << 20
        assert content == daemon.isosurface(**call | {"background": False}, format="stl").content


def test_a_jobs_link_to_an_object_takes_no_room_and_keeps_it_counted(tmp_path):
    points = np.random.default_rng(2).random((200_000, 3))
    with Daemon("--disk", "8M", state_dir=tmp_path) as daemon:
        handle = daemon.store(points)
        job = daemon.project_points(target=handle, at=points[:1], background=True).job
        daemon.delete(object=handle)
        assert daemon.job_result(job=job)["distance"] == pytest.approx([0], abs=1e-6)
        daemon.job_delete(job=job)
        assert daemon.status()["disk_used_bytes"] == 0


def test_many_tiny_jobs_are_counted_by_blocks_and_fit_a_small_memory(tmp_path):
    count = 50_000 if os.environ.get("GEOMD_TEST_LARGE") else 6_250
    with Daemon(state_dir=tmp_path) as daemon:
        daemon.job_result(job=daemon.project_points(**QUICK_CALL, background=True).job)
        assert daemon.status()["disk_used_bytes"] == 4 * 4096
    (first,) = tmp_path.glob("jobs/*")
    identity = json.loads((first / "job.json").read_text())
    del identity["checksum"]
    outcome, answer = json.dumps({"ended": time.time()}), (first / "answer").read_bytes()
    for number in range(1, count):
        folder = tmp_path / "jobs" / f"{number:032x}"
        folder.mkdir()
        (folder / "job.json").write_text(json.dumps(identity | {"id": f"job-{number}"}))
        (folder / "outcome.json").write_text(outcome)
        (folder / "answer").write_bytes(answer)
    with Daemon("--host-memory", f"{count // 780}M", state_dir=tmp_path) as daemon:
        assert daemon.status()["disk_used_bytes"] == count * 4 * 4096
        assert daemon.job_result(job="job-1")["distance"] == daemon.project_points(**QUICK_CALL)["distance"] == [2]
    shutil.rmtree(tmp_path / "jobs")


@pytest.mark.parametrize("side", [8, 64])
def test_every_kept_result_can_be_fetched_when_memory_and_disk_are_full(side):
    with Daemon("--device-memory", "4M", "--host-memory", "16M", "--disk", "3M") as daemon:
        kept = []
        with refused("resource_exhausted", saying="kept results"):
            while len(kept) < 10_000:
                kept.append(daemon.fill(grid={"shape": [side] * 3}, value=len(kept), keep=True)["handle"])
        assert len(kept) > 6 and daemon.status()["objects"] == len(kept)
        for value, handle in enumerate(kept):
            assert (daemon.get(object=handle)["values"] == value).all()
        assert daemon.get(object=kept[0], format="nrrd").content.startswith(b"NRRD")
        for handle in kept:
            daemon.delete(object=handle)
        assert daemon.status()["disk_used_bytes"] == daemon.status()["space_used_bytes"] == 0


@needs_root
def test_the_default_memory_is_half_of_a_cgroups_limit(tmp_path, monkeypatch):
    """The daemon sees a second-version hierarchy, in which a parent of its group has the limit."""
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("this root may not make a mount namespace")
    write_all(tmp_path, ["groups/a/b/memory.max"])
    (tmp_path / "groups/a/memory.max").write_text(f"{600 << 20}\n")
    (tmp_path / "own").write_text("0::/a/b\n")
    script = (
        f'mount --bind {tmp_path}/groups /sys/fs/cgroup && mount --bind {tmp_path}/own /proc/$$/cgroup && exec "$@"'
    )
    monkeypatch.setenv("GEOMD_TEST_WRAPPER", f"unshare --mount sh -c '{script}' sh")
    with Daemon() as daemon:
        assert daemon.status()["limits"]["host_memory"] == 300 << 20


@pytest.mark.parametrize("option", ["keep", "background"])
def test_an_objects_text_needs_room_as_its_arrays_do(option):
    with Daemon("--space-disk", "1M") as daemon:
        wordy = daemon.store({"points": np.eye(3), "meta": {"note": "x" * 600_000}})
        with refused("resource_exhausted", saying="--space-disk"):
            daemon.transform(object=wordy, transform=np.eye(4), **{option: True})


def test_expired_jobs_leave_a_new_one_that_has_their_id(tmp_path):
    """A kill can leave an expired job's files beside those of a new one with its id."""
    with Daemon(state_dir=tmp_path) as daemon:
        daemon.job_result(job=daemon.project_points(**QUICK_CALL, background=True, job="twice").job)
    (folder,) = (tmp_path / "jobs").iterdir()
    for number in range(8):
        expired = shutil.copytree(folder, f"{str(folder)[:-8]}{number:08}")
        identity = json.loads((folder / "job.json").read_text()) | {"accepted": 1}
        del identity["checksum"]
        Path(expired, "job.json").write_text(json.dumps(identity))
        Path(expired, "outcome.json").write_text('{"ended": 2}')
    with Daemon(state_dir=tmp_path) as daemon:
        eventually(lambda: list((tmp_path / "jobs").iterdir()) == [folder])
        assert daemon.job_result(job="twice")["distance"] == [2]
        daemon.job_delete(job="twice")
        assert daemon.status()["disk_used_bytes"] == 0
