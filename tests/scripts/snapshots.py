"""Runs `recorder snapshot` for each case in one process, as importing LeRobot is slow. Refuses all use of a network."""

import json
import sys
from pathlib import Path

from click.testing import CliRunner
from recorder.apps.main import cli

from recorder.errors import RecorderError

contacts = []


def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        contacts.append(repr(arguments))
        raise OSError("no network")


def spoil_gradient(module, _inputs):
    if type(module).__name__ == "ACT":
        module.action_head.bias.register_hook(lambda gradient: gradient / 0)


def run(name, arguments):
    hook = None
    if "torch" in sys.modules:
        torch = sys.modules["torch"]
        torch.set_num_threads(3)  # as on a machine with more cores
        if name == "gradient":
            hook = torch.nn.modules.module.register_module_forward_pre_hook(spoil_gradient)
    result = CliRunner().invoke(cli, ["snapshot", *arguments])
    if hook:
        hook.remove()
    if result.exception and not isinstance(result.exception, RecorderError):
        raise result.exception
    return {"output": result.stdout, "told": result.stderr, "error": str(result.exception or "")}


def contents(folder):
    from safetensors.numpy import load_file

    files = Path(folder).glob("*.safetensors")
    return {file.stem: {name: value.tolist() for name, value in load_file(file).items()} for file in files}


sys.addaudithook(refuse_network)
found = {}
for name, arguments in json.loads(sys.argv[1]).items():
    found[name] = run(name, arguments) | {"files": contents(arguments[arguments.index("--output") + 1])}
print(json.dumps({"cases": found, "contacts": contacts}))
