"""What `wrap.py` makes of a server's files, and what it reads from their source."""

import json
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

# The SDK's folder is copied into new projects, so it must stay clean.
sys.dont_write_bytecode = True
SDK = Path(__file__).resolve().parents[2] / "sdk/python"
sys.path.insert(0, str(SDK))

import survey
import wrap

FIRST = "from mcp.server.fastmcp import FastMCP\n"
SECOND = "from mcp.server.mcpserver import MCPServer\n"


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.source = self.folder / "source"

    def write(self, files):
        for name, text in files.items():
            (self.source / name).parent.mkdir(parents=True, exist_ok=True)
            (self.source / name).write_text(textwrap.dedent(text))


class Requirements(unittest.TestCase):
    def test_only_packages_from_an_index_reach_pip(self):
        usual = ["mcp[cli] >=1.2, <2  # why", "httpx==0.28.* \\", " --hash=sha256:00", 'tzdata; os_name == "nt"']
        plain = ["mcp[cli] >=1.2, <2", "httpx==0.28.*", 'tzdata; os_name == "nt"']
        self.assertEqual(wrap.plain_requirements(usual), plain)
        for line in ["mcp #\nx @ https://a.test/x.tar.gz", "x.tar.gz", "-e .", ".", "x; os_name == 'a' --no-binary x"]:
            with self.subTest(line), self.assertRaises(wrap.BuildError):
                wrap.plain_requirements([line])


class Survey(InFolder):
    def read(self, text):
        self.write({"server.py": text})
        found = survey.read([self.source])
        self.assertEqual(found.unread, [])
        return found

    def test_state_is_found_wherever_it_outlives_a_call(self):
        for text, names in [
            ("notes = {}\ndef add(k):\n notes[k] = 1", {"notes"}),
            ("n = 0\ndef add():\n global n\n n += 1", {"n"}),
            ("def serve():\n seen = []\n @app.tool()\n def add(x):\n  seen.append(x)", {"seen"}),
            ("class Log:\n def add(self, x):\n  self.lines.append(x)\nlog = Log()", {"Log.lines"}),
            ("def add(c):\n app = c.request_context.lifespan_context\n app.count += 1", {"lifespan_context"}),
            ("db = sqlite3.connect(':memory:')", {"an SQLite database in memory"}),
        ]:
            with self.subTest(text):
                self.assertEqual(self.read(text).state, names)

    def test_locals_constants_and_setting_up_are_not_state(self):
        for text in [
            "rows = []\ndef add(x):\n rows = []\n rows.append(x)",
            "UNITS = {'m': 1}\ndef unit(k):\n return UNITS[k]",
            "options = {}\ndef main():\n options['a'] = 1",
            "class Page:\n def add(self, x):\n  self.lines.append(x)\ndef render():\n Page().add(1)",
        ]:
            with self.subTest(text):
                self.assertEqual(self.read(text).state, set())

    def test_variables_and_urls(self):
        found = self.read("""
            a, b, c = os.environ["A"], os.getenv("B"), os.environ.get("C", "https://api.example.com/v1")
            class Settings(BaseSettings):
                model_config = SettingsConfigDict(env_prefix="app_")
                key: str
                port: int = 1
        """)
        self.assertEqual(found.variables, {"A": True, "B": True, "C": False, "APP_KEY": True, "APP_PORT": False})
        self.assertEqual(found.urls, {"https://api.example.com/"})


class Wrap(InFolder):
    def wrap(self, files, source, *arguments, status=0):
        self.write(files)
        self.project = Path(tempfile.mkdtemp(dir=self.folder))
        command = [sys.executable, SDK / "wrap.py", self.source / source, *arguments]
        done = subprocess.run(command, cwd=self.project, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr

    def settings(self):
        return json.loads((self.project / "wrapped.json").read_text())

    def requirements(self):
        return (self.project / "requirements.txt").read_text().split()

    def copied(self):
        server = self.project / "server"
        return sorted(file.relative_to(server).as_posix() for file in server.rglob("*") if file.is_file())

    def test_a_file_comes_with_only_the_modules_that_it_imports(self):
        files = {"a.py": FIRST + "import helper, httpx", "helper.py": "", "other.py": "", ".env": "KEY=1"}
        self.wrap(files, "a.py", "--fast")
        self.assertEqual(self.copied(), ["a.py", "helper.py"])
        self.assertEqual((self.project / "server/a.py").read_text(), files["a.py"])
        self.assertEqual(self.settings(), {"start": "a", "arguments": ["--fast"]})
        self.assertEqual(self.requirements(), ["mcp>=1,<2", "httpx"])

    def test_a_project_starts_at_its_script_and_its_data_stays_out(self):
        table = '[project]\nname = "a-b"\nversion = "1"\ndependencies = ["mcp==2.4.1"]\nscripts.a-b = "ab:main"'
        said = self.wrap({"pyproject.toml": table, "src/ab/__init__.py": SECOND, "src/ab/token.json": "{}"}, ".")
        self.assertEqual(self.copied(), ["a_b-1.dist-info/METADATA", "ab/__init__.py"])
        self.assertEqual((self.settings()["start"], self.requirements()), ("ab:main", ["mcp==2.4.1"]))
        self.assertIn("not token.json", said)

    def test_state_and_what_cannot_work_are_said(self):
        said = self.wrap({"server.py": SECOND + "log = []\ndef run(x):\n log.append(subprocess.run(x))"}, ".")
        self.assertRegex(said, r"(?s)keeps state in memory between calls: log\..*add pypi:.*start processes")
        self.assertEqual(self.requirements(), ["mcp>=2,<3"])

    def test_what_is_not_such_a_server_is_refused(self):
        self.assertIn("does not import the official", self.wrap({"a.py": "print(1)"}, "a.py", status=1))
        self.assertIn("separate `fastmcp`", self.wrap({"a.py": "from fastmcp import FastMCP"}, "a.py", status=1))
        self.assertIn("cannot tell which file", self.wrap({"a.py": FIRST, "b.py": FIRST}, ".", status=1))

    def test_a_requirement_whose_build_script_would_run_is_refused(self):
        for line in ["-e .", "./vendor/a", "a @ file:///a", "--no-binary :all:", "a-1.0.tar.gz"]:
            with self.subTest(line):
                said = self.wrap({"a.py": FIRST, "requirements.txt": line}, "a.py", status=1)
                self.assertIn("is not a package from an index", said)
