import hashlib
import json
from xml.etree import ElementTree

import pytest

VERSION = "print(ctypes.CDLL('libcudnn.so').cudnnGetVersion())"

FAILURE = """
before = dict(os.environ)
try:
    gpuenv.activate({})
except gpuenv.Error as error:
    print(error)
assert os.environ == before
"""


def test_activate_serves_every_name_past_the_host(project):
    assert project.run(VERSION) == "92100"
    said = project.run("""
        gpuenv.activate()
        gpuenv.activate()
        for name in ["libcudnn.so", "libcudnn.so.9", "libcudnn.so.9.10.2"]:
            cudnn = ctypes.CDLL(name)
            print(cudnn.cudnnGetVersion(), cudnn.cudnnCnnVersionCheck(), cudnn.cudnnConvolutionForward(), flush=True)
        assert os.environ["HOST_LIBRARIES"] not in open("/proc/self/maps").read()
        os.system("probe libcudnn.so call:cudnnGetVersion | head -1")
    """)
    assert said.splitlines() == ["91002 0 0"] * 3 + ["cudnnGetVersion = 91002"]


def test_activate_serves_the_parts_of_cudnn_8(project):
    project.ask_for("8.9.7")
    assert project.run("gpuenv.activate(); print(ctypes.CDLL('libcudnn.so.8').cudnnCnnInferVersionCheck())") == "0"


@pytest.mark.parametrize("locked", ["9.10.2", "8.9.7"])
def test_activate_refuses_another_release(project, locked):
    project.ask_for(locked)
    said = project.run("ctypes.CDLL('libcudnn.so')" + FAILURE.format(""))
    assert f"{project.env['HOST_LIBRARIES']}/libcudnn.so.9" in said
    assert f"the lock has cudnn {locked}" in said
    assert "restart" in said


def test_activate_refuses_a_stack_that_it_has_loaded_before_a_new_lock(project):
    said = project.run("gpuenv.activate(); os.system('gpuenv add cudnn@9.1.0 >&2')" + FAILURE.format(""))
    assert "the lock has cudnn 9.1.0" in said


def test_activate_warns_of_a_part_that_it_cannot_hide(project):
    project.ask_for("9.20")
    said = project.call(project.python, "-c", "import gpuenv; gpuenv.activate()").stderr
    assert "RuntimeWarning: the host's libcudnn_engines_tensor_ir" in said


def test_activate_with_locked_solves_nothing(project):
    assert "gpuenv lock" in project.run(FAILURE.format("locked=True"))
    assert not (project.root / "gpuenv.lock").exists()


def test_activate_outside_a_project(project):
    assert "there is no gpuenv.toml" in project.run(FAILURE.format(""), cwd="/")
    project.ask_for("9.10.2", '[env.old.libraries]\ncudnn = "8.9.7"\n')
    code = f"gpuenv.activate({str(project.root)!r}, env='old'); {VERSION}; print(gpuenv.stack()['env'])"
    assert project.run(code, cwd="/") == "8907\nold"


def test_activate_uses_an_installed_wheel_in_place(project):
    project.install_cudnn(".venv")
    maps = project.run(f"gpuenv.activate(); {VERSION}; print(open('/proc/self/maps').read())")
    assert maps.startswith("91002") and "site-packages/nvidia/cudnn/lib/libcudnn.so.9" in maps


def test_activate_in_another_python_leaves_the_project_alone(project):
    project.call(project.python, "-m", "venv", "--without-pip", "kernel")
    project.install_cudnn(".venv")
    project.python = project.root / "kernel/bin/python"
    project.env["GPUENV_HOME"] = str(project.root / "home")
    assert "this Python is not the project's" in project.run(FAILURE.format(""))
    view = (project.root / ".gpuenv/default").resolve()
    project.install_cudnn("kernel")
    assert project.run("gpuenv.activate(); " + VERSION) == "91002"
    assert (project.root / ".gpuenv/default").resolve() == view


def test_activate_loads_nothing_where_the_loader_has_the_view(project):
    code = "gpuenv.activate(); print('libcudnn' in open('/proc/self/maps').read()); " + VERSION
    assert project.run(code, before=["gpuenv", "run"]) == "False\n91002"
    project.gpuenv("attach")
    assert project.run(code, cwd="/") == "False\n91002"


def test_activate_keeps_what_run_with_has_chosen(project):
    code = f"gpuenv.activate(); {VERSION}; print(gpuenv.stack()['active'])"
    assert project.run(code, before=["gpuenv", "run", "--with", "cudnn@9.1.0"]) == "90100\nFalse"


def test_stack_sets_the_lock_beside_what_has_loaded(project):
    project.gpuenv("sync")
    code = "ctypes.CDLL('libcudnn.so'); print(json.dumps(gpuenv.stack()))"

    def described(code):
        stack = json.loads(project.run(code))
        assert {"name": "cudnn", "version": "9.10.2.21"} in stack["components"]
        assert stack["lock_sha256"] == hashlib.sha256((project.root / "gpuenv.lock").read_bytes()).hexdigest()
        assert (stack["project"], stack["env"], stack["gpus"]) == (str(project.root), "default", [])
        return stack["active"], [one["version"][:4] for one in stack["loaded"] if one["soname"] == "libcudnn.so.9"]

    assert described(code) == (False, ["9.21"])
    assert described("gpuenv.activate(); " + code) == (True, ["9.10"])
    project.gpuenv("attach")
    assert described(code) == (True, ["9.10"])


def test_stack_has_the_keys_that_its_types_name(project):
    project.gpuenv("attach")
    project.run("""
        ctypes.CDLL("libcudnn.so")
        stack = gpuenv.stack()
        for value, kind in [(stack, gpuenv.Stack), (stack["components"][0], gpuenv.Component),
                            (stack["loaded"][0], gpuenv.Library)]:
            assert value.keys() == kind.__annotations__.keys(), value
    """)


def test_doctor_judges_this_process(project):
    project.gpuenv("sync")
    code = "ctypes.CDLL('libcudnn.so'); r = gpuenv.doctor(); print(r.ok, sorted({f.kind for f in r.findings}))"
    said = project.run(code)
    assert said.startswith("False") and "drift" in said
    assert "drift" not in project.run("gpuenv.activate(); " + code)


def test_doctor_shows_as_a_table_in_which_text_stays_text(project):
    project.gpuenv("sync")
    odd = project.root / "<b>&"
    project.call("cp", "-a", project.env["HOST_LIBRARIES"], odd)
    project.env["LD_LIBRARY_PATH"] = str(odd)
    code = "ctypes.CDLL('libcudnn.so'); r = gpuenv.doctor(); print(json.dumps([r._repr_html_(), repr(r)]))"
    html, text = json.loads(project.run(code))
    page = ElementTree.fromstring(f"<div>{html}</div>")
    assert [cell.text for cell in page.iter("th")][:4] == ["Severity", "Kind", "Finding", "Fix"]
    assert any(cell.text.startswith(f"{odd}/libcudnn") for cell in page.iter("td"))
    assert text.startswith("The GPU stack is broken")


def test_the_module_is_the_command(project):
    assert project.call(project.python, "-m", "gpuenv", "--version").stdout == project.gpuenv("--version")
    assert project.call(project.python, "-m", "gpuenv", "-q", "run", "sh", "-c", "exit 9").returncode == 9
    project.env["PATH"] = "/nowhere"
    missing = project.call(project.python, "-m", "gpuenv")
    assert (missing.returncode, "Traceback" in missing.stderr) == (1, False)


def test_the_module_mends_a_damaged_attachment(project):
    project.gpuenv("attach")
    (record,) = project.root.glob(".venv/lib/python3*/site-packages/_gpuenv_startup/attachment.txt")
    for damage in (lambda: record.write_text(""), record.unlink):
        damage()
        assert project.call(project.python, "-m", "gpuenv", "attach").returncode == 0
        assert project.run(VERSION) == "91002"
