"""Programs that were written against the last release keep working, but for exactly the changelog's changes."""

import pytest
from support.daemon import Daemon
from support.places import BUILD
from support.programs import need, output_of

from compatibility import RELEASED, answers, c_library, flags, openapi, python_package
from compatibility.changelog import given_up


def released(name):
    return (RELEASED / f"{name}.txt").read_text().splitlines()


def lost(name, current):
    return sorted(set(released(name)) - set(current))


def test_the_methods(geomd):
    assert sorted(openapi.broken(openapi.load(), geomd.http.get("/openapi.json").json())) == given_up("openapi")


def test_the_answers_errors_metrics_and_log():
    with Daemon() as daemon:
        assert lost("answers", answers.facts(daemon)) == given_up("answers")


def test_the_flags():
    assert lost("flags", flags.facts()) == given_up("flags")


def test_the_python_package(geomd):
    pytest.importorskip("dask")
    assert sorted(python_package.broken(released("python"), python_package.facts(geomd))) == given_up("python")


def test_the_c_library():
    need("cc", "nm", "objdump")
    assert lost("c", c_library.facts()) == given_up("c")


def test_no_struct_ends_in_padding_where_a_new_member_would_go_unnoticed():
    need("cc")
    last = {struct: members[-1][1] for struct, members in c_library.structs().items()}
    padding = [f"sizeof({s}) - offsetof({s}, {name}) - sizeof(({s}){{0}}.{name})" for s, name in last.items()]
    assert set(c_library.evaluate(padding)) == {0}


def test_the_library_takes_the_structs_of_other_releases(geomd):
    assert output_of(BUILD / "bin" / "other_structs", geomd.url) == "5\n5\n"


def test_the_cuda_module_exports_only_what_the_daemon_looks_up():
    module = BUILD / "lib" / "geomd" / "geomd-cuda.so"
    if not module.exists():
        pytest.skip("the CUDA module was not built")
    need("nm")
    exported = output_of("nm", "-D", "--defined-only", "--just-symbols", module).split()
    assert [name for name in exported if not name.startswith("geomd_launch_")] == ["geomd_cuda_backend"]
