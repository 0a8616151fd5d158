"""What `cmake --install` leaves, after it has been moved elsewhere."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support.places import BUILD, ROOT
from support.programs import need, output_of

CONSUMER = Path(__file__).parent / "consumer"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    need("cmake")
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(prefix):
    (found,) = prefix.rglob("libgeomd.so")
    if "san.so" in output_of("ldd", found):
        pytest.skip("a plain program cannot load a library that was built with sanitizers")
    return found


def build_consumer(folder, *settings):
    output_of("cmake", "-S", CONSUMER, "-B", folder, "-G", "Ninja", *settings)
    output_of("cmake", "--build", folder, "--target", "distance")
    return folder / "distance"


def test_geom_finds_its_library_and_its_daemon(prefix):
    assert str(prefix) in output_of("ldd", prefix / "bin/geom")
    assert (prefix / "lib/geomd/geomd-cuda.so").exists() == (BUILD / "lib/geomd/geomd-cuda.so").exists()
    assert (
        output_of(prefix / "bin/geomd", "--version").split()[1]
        == output_of(prefix / "bin/geom", "--version").split()[1]
    )


def test_the_helper_for_laz_needs_nothing_else_installed(prefix):
    assert os.access(prefix / "lib/geomd/geomd-laz", os.X_OK)
    assert "laszip" not in output_of("ldd", prefix / "lib/geomd/geomd-laz")


def test_the_library_is_versioned_and_exports_just_what_its_header_declares(prefix, library):
    assert re.search(r"SONAME +libgeomd\.so\.1\n", output_of("objdump", "-p", library))
    exported = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    declared = re.findall(r"^GEOMD_API .*?(geomd_\w+)\(", (prefix / "include/geomd.h").read_text(), re.MULTILINE)
    assert sorted(exported) == sorted(declared)


def test_a_program_builds_with_pkg_config(library, geomd, tmp_path):
    flags = output_of("pkg-config", "--cflags", "--libs", "geomd", PKG_CONFIG_PATH=library.parent / "pkgconfig")
    output_of("cc", CONSUMER / "distance.c", "-o", tmp_path / "distance", *flags.split())
    assert output_of(tmp_path / "distance", GEOMD_SERVER=geomd.url, LD_LIBRARY_PATH=library.parent) == "5\n"


def test_a_program_builds_with_find_package(prefix, library, geomd, tmp_path):
    program = build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert output_of(program, GEOMD_SERVER=geomd.url) == "5\n"


def test_a_program_builds_with_fetch_content_without_the_daemon_or_its_libraries(geomd, tmp_path):
    need("cmake", "git")
    repository = tmp_path / "geomd"
    for folder in ("client", "cmake", "common", "packaging", "protocol"):
        shutil.copytree(ROOT / folder, repository / folder, ignore=shutil.ignore_patterns("formats", "python"))
    shutil.copy(ROOT / "CMakeLists.txt", repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init", "--initial-branch=main"], ["add", "."], ["commit", "--no-gpg-sign", "--message=test"]):
        output_of(*git, *step)

    program = build_consumer(tmp_path / "build", f"-DREPOSITORY={repository.as_uri()}")
    assert output_of(program, GEOMD_SERVER=geomd.url) == "5\n"
    cache = (tmp_path / "build/CMakeCache.txt").read_text()
    assert set(re.findall(r"^__pkg_config_arguments_(\w+):", cache, re.MULTILINE)) <= {"JANSSON", "PC_CURL", "_curl"}


def test_manual_pages_cover_every_method_and_flag(prefix, geomd):
    methods = [
        path.rsplit("/")[-1]
        for path, verbs in geomd.http.get("/openapi.json").json()["paths"].items()
        if "post" in verbs
    ]
    pages = {page.name for page in (prefix / "share/man/man1").iterdir()}
    assert pages == {"geom.1", *(f"geom-{method.replace('_', '-')}.1" for method in methods)}
    for page, command in [("man8/geomd.8", ["geomd"]), ("man1/geom-sky-view.1", ["geom", "sky-view"])]:
        flags = re.findall(
            r"^  (--[\w.-]+)", output_of(prefix / "bin" / command[0], *command[1:], "--help"), re.MULTILINE
        )
        terms = re.findall(
            r"^\.TP\n\\fB\\&(--[\w.-]+)", (prefix / "share/man" / page).read_text().replace("\\-", "-"), re.MULTILINE
        )
        assert terms == flags and len(flags) > 10


@pytest.mark.parametrize(
    "line, offered",
    [
        ("geom sky-v", ["sky-view"]),
        ("geom sky-view --az", ["--azimuths"]),
        ("geom sky-view --outp", ["--outputs", "--output"]),
        ("geom sky-view --scene to", []),
        ("geomd --tls", ["--tls-cert", "--tls-key"]),
    ],
)
def test_shell_completion(prefix, line, offered):
    script = f"""source {prefix}/share/bash-completion/completions/{line.split()[0]}
        PATH={prefix}/bin:$PATH COMP_WORDS=({line}) COMP_CWORD={line.count(" ")}
        _geomd_complete "${{COMP_WORDS[0]}}" "${{COMP_WORDS[-1]}}"
        echo "${{COMPREPLY[@]}}"
    """
    assert output_of("bash", "-c", script).split() == offered


def test_systemd_finds_nothing_to_say_about_the_units(prefix, tmp_path):
    need("systemd-analyze")
    for unit in (prefix / "lib/systemd/system").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("ExecStart=geomd", f"ExecStart={prefix}/bin/geomd"))
    units = [tmp_path / name for name in ("geomd.service", "geomd.socket", "geomd@1.service", "geomd@1.socket")]
    assert output_of("systemd-analyze", "verify", "--man=no", *units) == ""


def test_the_units_allow_the_group_that_the_sysusers_file_creates(prefix, tmp_path):
    need("systemd-sysusers")
    (tmp_path / "etc").mkdir()
    output_of("systemd-sysusers", f"--root={tmp_path}", prefix / "lib/sysusers.d/geomd.conf")
    group = (tmp_path / "etc/group").read_text().split(":")[0]
    for name in ("geomd.service", "geomd@.service"):
        unit = (prefix / "lib/systemd/system" / name).read_text()
        assert f"Environment=GEOMD_ALLOW=@{group}\n" in unit and " AF_NETLINK\n" in unit


def test_both_services_are_supervised_and_hardened_alike():
    plain, template = (
        (ROOT / "systemd" / name).read_text().split("Type=notify")[1].split("[Install]")[0]
        for name in ("geomd.service", "geomd@.service")
    )
    assert plain == template
