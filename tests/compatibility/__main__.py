"""Records today's build as the release. `./run freeze` runs this, once the tests of the last one have passed."""

from support.daemon import Daemon

from compatibility import RELEASED, STATES, answers, c_library, flags, openapi, python_package, state

RELEASED.mkdir(exist_ok=True)
with Daemon(device="cpu") as daemon:
    version = daemon.status()["version"]
    openapi.save(daemon.http.get("/openapi.json").json())
    surfaces = {"answers": answers.facts(daemon), "python": python_package.facts(daemon)}
for name, facts in (surfaces | {"c": c_library.facts(), "flags": flags.facts()}).items():
    (RELEASED / f"{name}.txt").write_text("".join(f"{fact}\n" for fact in facts))

if (STATES / version).exists():
    print(f"The state directory of {version} is kept as it is. Remove it first if that version was never released.")
else:
    state.record(STATES / version)
print(f"Recorded {version} in {RELEASED.parent}")
