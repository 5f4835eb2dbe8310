//! Whether a change's own tests hold its lines.

use serde_json::json;

use crate::runs::{assert_has, by_attempt, prompts};
use crate::support::*;

const CODE: &str = r"printf 'def tax(amount):\n    if amount < 0:\n        raise ValueError\n    while amount > 100:\n        amount -= 100\n    return amount * 2\n' > shop.py";

fn test_of(body: &str) -> String {
    format!(
        r"printf 'import unittest, shop\nclass Tax(unittest.TestCase):\n    def test_tax(self):\n        {body}\n' > test_tax.py"
    )
}

fn shop(settings: &str) -> World {
    let world = World::new();
    world.commit(&[
        ("shop.py", ""),
        ("test_old.py", "import unittest\nclass Old(unittest.TestCase):\n    def test_old(self): pass\n"),
    ]);
    world.policy(settings, "python3 -m unittest");
    world
}

#[test]
fn lines_where_no_test_noticed_a_fault_are_named_to_everyone_and_stop_nothing() {
    let world = shop("");
    world
        .edited_change(&format!("{CODE}; {}", test_of("assert [shop.tax(it) for it in (0, 100, 101)] == [0, 200, 2]")));
    world
        .sup(&["verify", "fix"])
        .ok()
        .says("the change's tests do not hold shop.py:3 (")
        .says("in 5 of 5 changed lines");
    let unheld = json!([{"path": "shop.py", "line": 3, "fault": "`raise ValueError` was dropped"}]);
    assert_eq!(world.judgement()["mutants"]["unheld"], unheld);
    assert_has(&prompts(&world, "verifier")[0], "- shop.py:3, where `raise ValueError` was dropped");
    world.sup(&["report", "fix"]).ok().says("was dropped at `shop.py:3`");
    world.sup(&["land", "fix"]).ok();
}

#[test]
fn code_without_a_test_is_named_unless_only_its_comments_changed_or_policy_is_off() {
    let cases = [
        ("", CODE, json!(["shop.py"])),
        ("", "echo '# Soon' > shop.py", json!(null)),
        ("gate.mutants = 'off'", CODE, json!(null)),
    ];
    side_by_side(cases, |(settings, edit, untested)| {
        let world = shop(settings);
        world.edited_change(edit);
        world.sup(&["verify", "fix"]).ok();
        assert_eq!(world.judgement()["mutants"]["untested"], untested);
    });
}

#[test]
fn where_policy_requires_it_an_unheld_line_goes_back_to_the_builder() {
    let world = shop("gate.mutants = 'require'");
    let code = r"printf 'def tax(amount):\n    return amount * 2\n' > shop.py";
    let weak = format!("{code}; {}", test_of("assert shop.tax(3) is not None"));
    world.agents(&by_attempt(&[&weak, &test_of("assert shop.tax(3) == 6")]), PASS);
    world.run(&[]).ok().says("the change's tests hold its lines");
    assert_has(&prompts(&world, "builder")[1], "shop.py:2 has no test that noticed when `*` became `/`");
    assert_eq!(prompts(&world, "verifier").len(), 1);
}
