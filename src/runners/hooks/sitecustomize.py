# Loaded by every Python process of a check. In one that runs pytest, unittest or Django's tests, it reports each
# result and selects tests. It must work on any Python 3, and import next to nothing until a runner starts.
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
HOOKS = os.path.dirname(HERE)


class Report:
    """Only the outermost runner gets one: a test may run a runner of its own."""

    current = None

    def __init__(self):
        import json

        with open(os.path.join(HOOKS, "plan.json"), encoding="utf-8") as file:
            plan = json.load(file)
        self.wanted = plan["tests"] and {tuple(test) for test in plan["tests"]}
        self.path = os.path.join(plan["reports"], "python-%d-%s" % (os.getpid(), os.urandom(4).hex()))
        self.descriptor = None
        # Tests may replace these.
        self.write = os.write
        self.quote = json.encoder.encode_basestring_ascii
        self.is_taken = False
        unhook()

    @classmethod
    def open(cls):
        if cls.current is None:
            cls.current = cls()
        return cls.current

    def begin(self):
        """An empty report says that a runner began, and finished no test."""
        if self.descriptor is None:
            self.descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def take(self):
        self.begin()
        was_taken, self.is_taken = self.is_taken, True
        return not was_taken

    def add(self, suite, name, case, status, output=""):
        if len(output) > 8000:
            output = output[:2000] + "\n[...]\n" + output[-5900:]
        texts = (it.encode("utf-8", "replace").decode() for it in (suite, name, case, status, output))
        line = '{"suite":%s,"name":%s,"case":%s,"status":%s,"output":%s}\n' % tuple(map(self.quote, texts))
        try:
            self.write(self.descriptor, line.encode())
        except (OSError, TypeError):
            pass


def unhook():
    rests = {"NODE_OPTIONS": os.environ.get("NODE_OPTIONS", "").replace('--require "%s/preload.cjs"' % HOOKS, "").strip()}
    for name in ("PATH", "PYTHONPATH"):
        rests[name] = ":".join(it for it in os.environ.get(name, "").split(":") if not it.startswith(HOOKS + "/"))
    for name, rest in rests.items():
        if rest:
            os.environ[name] = rest
        else:
            os.environ.pop(name, None)


def split_node_id(node_id):
    base, _, case = node_id.partition("[")
    suite, _, name = base.rpartition("::")
    return suite, name, case[:-1]


class PytestPlugin:
    def __init__(self, report):
        self.report = report
        self.files = {suite.partition("::")[0] for suite, _ in report.wanted or ()}
        self.failures = {}
        self.statuses = {}

    def pytest_sessionstart(self, session):
        # Only now is it known that tests are to run, and not `--version`.
        self.report.take()
        # Stopping at a failure that is waived would hide all later ones.
        session.config.option.maxfail = 0

    def pytest_collection_modifyitems(self, items):
        if self.report.wanted:
            items[:] = [item for item in items if split_node_id(item.nodeid)[:2] in self.report.wanted]

    def pytest_collectreport(self, report):
        if not report.passed:
            self.report.add("", report.nodeid, "", report.outcome, str(report.longrepr))

    def pytest_runtest_logreport(self, report):
        test = report.nodeid
        if report.failed:
            self.statuses[test] = "failed"
            self.failures[test] = self.failures.get(test, "") + report.longreprtext + "\n" + report.capstdout
        elif self.statuses.get(test) != "failed" and (report.skipped or report.when == "call"):
            self.statuses[test] = "skipped" if report.skipped else "passed"
        if report.when == "teardown" and test in self.statuses:
            self.report.add(*split_node_id(test), status=self.statuses.pop(test), output=self.failures.pop(test, ""))


class SelectingPytestPlugin(PytestPlugin):
    """Also saves importing the files that hold none of the tests. It needs pytest 7."""

    def pytest_ignore_collect(self, collection_path, config):
        is_wanted = os.path.relpath(str(collection_path), str(config.rootpath)) in self.files
        if collection_path.suffix == ".py" and collection_path.name != "__init__.py" and not is_wanted:
            return True
        return None


def hook_pytest(module):
    get_config = module.get_config

    def with_plugin(*args, **kwargs):
        config = get_config(*args, **kwargs)
        if Report.current is None:
            report = Report.open()
            can_ignore = report.wanted and hasattr(sys.modules.get("_pytest"), "version_tuple")
            can_ignore = can_ignore and sys.modules["_pytest"].version_tuple >= (7,)
            config.pluginmanager.register((SelectingPytestPlugin if can_ignore else PytestPlugin)(report))
        return config

    module.get_config = with_plugin


def split_test(test):
    whole = getattr(test, "test_case", test)
    # A fixture that fails is reported as `setUpClass (module.Class)`.
    if " (" in whole.id():
        name, _, suite = whole.id().partition(" (")
        return suite.rstrip(")"), name, ""
    suite, _, name = whole.id().rpartition(".")
    return suite, name, test.id()[len(whole.id()):].strip(" ()[]")


def keep_wanted(suite, wanted):
    """Prunes it in place, and says whether anything is left. A module that could not be imported stays."""
    if hasattr(suite, "subsuites"):
        suite.subsuites = [it for it in suite.subsuites if keep_wanted(it, wanted)]
        return True
    if hasattr(suite, "_tests"):
        suite._tests = [it for it in suite._tests if keep_wanted(it, wanted)]
        return bool(suite._tests)
    return not hasattr(suite, "id") or split_test(suite)[:2] in wanted or type(suite).__name__ == "_FailedTest"


def listen_to(result, report):
    def after(method_name, status):
        method = getattr(result, method_name)

        def listener(test, *details):
            before = len(result.errors), len(result.failures)
            answer = method(test, *details)
            problems = result.errors[before[0]:] + result.failures[before[1]:]
            if method_name != "addSubTest":
                report.add(*split_test(test), status=status, output="".join(str(it[1]) for it in problems))
            elif problems:
                report.add(*split_test(details[0]), status=status, output=str(problems[0][1]))
            return answer

        setattr(result, method_name, listener)

    after("addSuccess", "passed")
    for name in ("addFailure", "addError", "addSubTest", "addUnexpectedSuccess"):
        after(name, "failed")
    for name in ("addSkip", "addExpectedFailure"):
        after(name, "skipped")


def hook_unittest_runner(module):
    run = module.TextTestRunner.run

    def counted_run(runner, suite):
        report = Report.open()
        if not report.take():
            return run(runner, suite)
        if report.wanted:
            keep_wanted(suite, report.wanted)
        runner.failfast = False
        make_result = runner._makeResult

        def make_heard_result():
            result = make_result()
            listen_to(result, report)
            return result

        runner._makeResult = make_heard_result
        try:
            return run(runner, suite)
        finally:
            del runner._makeResult
            report.is_taken = False

    module.TextTestRunner.run = counted_run


def hook_unittest_main(module):
    parse = module.TestProgram.parseArgs

    # Code that ends the process while tests are being loaded has then left an empty report.
    def parse_arguments(program, argv):
        if program.testRunner is None:
            Report.open().begin()
        return parse(program, argv)

    module.TestProgram.parseArgs = parse_arguments


class Finder:
    """Finds nothing itself, but has each runner's module hooked once it is loaded."""

    hooks = {"_pytest.config": hook_pytest, "unittest.runner": hook_unittest_runner, "unittest.main": hook_unittest_main}

    def find_spec(self, name, path=None, target=None):
        hook = self.hooks.pop(name, None)
        if hook is None:
            return None
        import importlib.util

        spec = importlib.util.find_spec(name)
        if spec is None or not hasattr(spec.loader, "__dict__") or isinstance(spec.loader, type):
            return spec
        execute = spec.loader.exec_module

        def execute_and_hook(module):
            del spec.loader.exec_module
            execute(module)
            hook(module)

        spec.loader.exec_module = execute_and_hook
        return spec


def start():
    sys.path[:] = [it for it in sys.path if os.path.abspath(it) != HERE]
    if sys.version_info[0] >= 3:
        sys.meta_path.insert(0, Finder())
    # The one that this stands in front of.
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = ours


start()
