<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="1" skipped="1" tests="3" time="0.036" timestamp="2027-01-02T07:42:29.430893+00:00"><testcase classname="test_a" name="test_one[1]" time="0.000" /><testcase classname="test_a" name="test_one[7]" time="0.000"><failure message="assert 7 &lt; 2">n = 7

    @pytest.mark.parametrize("n",[1,7])
&gt;   def test_one(n): assert n &lt; 2
                     ^^^^^^^^^^^^
E   assert 7 &lt; 2

test_a.py:3: AssertionError</failure></testcase><testcase classname="test_a" name="test_later" time="0.000"><skipped type="pytest.skip" message="unconditional skip">/sandbox/work/test_a.py:4: unconditional skip</skipped></testcase></testsuite></testsuites>