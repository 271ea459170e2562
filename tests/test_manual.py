import os
import re
import subprocess
from pathlib import Path

from tests.support.command import RECORDER

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_resolves_and_every_page_is_linked():
    linked = set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {path}#{anchor}"
            linked.add(target)
    assert linked >= {page.resolve() for page in PAGES[1:]}


def test_bash_completes_commands_profiles_and_paths():
    script = """
        eval "$(_RECORDER_COMPLETE=bash_source recorder)"
        compopt() { COMPREPLY=("paths"); }  # where bash would be told to list them itself
        for line; do
            COMP_WORDS=($line) COMPREPLY=()
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _recorder_completion recorder
            echo "${COMPREPLY[@]}"
        done
    """
    expected = {
        "recorder reco": "record recover",
        "recorder record data --profile lerobot_": "lerobot_camera lerobot_g1",
        "recorder sim --profile ./my": "paths",
        "recorder check rec": "paths",
    }
    env = os.environ | {"PATH": f"{Path(RECORDER).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script, "bash", *expected], env=env, capture_output=True, text=True)
    assert done.stdout.splitlines() == list(expected.values()), done.stderr
