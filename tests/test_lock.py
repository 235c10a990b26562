import tomllib

from packaging.requirements import Requirement

from c2r.files import shipped


def test_the_lock_file_pins_every_dependency_within_its_bounds_and_holds_no_address():
    text, project = shipped("requirements.lock").read_text(), tomllib.loads(shipped("pyproject.toml").read_text())
    pins = dict(line.split(" ;")[0].split("==") for line in text.splitlines() if not line.startswith("#"))
    # `make install` installs all that is locked, and leaves out `fp8`.
    extras = [needs for name, needs in project["project"]["optional-dependencies"].items() if name != "fp8"]
    for needed in map(Requirement, [*project["project"]["dependencies"], *(one for extra in extras for one in extra)]):
        assert needed.name == "c2r" or pins[needed.name.lower()] in needed.specifier
    assert "/" not in text
