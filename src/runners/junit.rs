//! JUnit's XML. Only `testcase` is relied on, since runners agree on little else. No entity of a DTD is expanded.

use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use super::list::{Draft, Status, Test, TestId};

/// Nothing if it is malformed.
pub fn read(report: &str, draft: &mut Draft) -> Option<()> {
    let mut reader = quick_xml::Reader::from_str(report);
    reader.config_mut().expand_empty_elements = true;
    let mut open: Option<Test> = None;
    loop {
        match (reader.read_event().ok()?, &mut open) {
            (Event::Eof, unfinished) => return unfinished.is_none().then_some(()),
            (Event::Start(tag), None) if tag.name().as_ref() == "testcase" => open = Some(start_test(&tag)),
            (Event::Start(tag), Some(test)) => match tag.name().as_ref() {
                "failure" | "error" => {
                    test.status = Status::Failed;
                    test.output += &attribute(&tag, "message");
                    test.output += "\n";
                }
                "skipped" if test.status == Status::Passed => test.status = Status::Skipped,
                _ => {}
            },
            (Event::Text(text), Some(test)) => test.output += &text.xml10_content(),
            (Event::CData(text), Some(test)) => test.output += &text.xml10_content(),
            (Event::GeneralRef(entity), Some(test)) => {
                test.output += &quick_xml::escape::unescape(&format!("&{};", &*entity)).unwrap_or_default();
            }
            (Event::End(tag), Some(test)) if tag.name().as_ref() == "testcase" => {
                draft.add(test.id.clone(), test.status, test.output.trim());
                open = None;
            }
            _ => {}
        }
    }
}

fn start_test(tag: &BytesStart) -> Test {
    let full_name = attribute(tag, "name");
    // As in `test_sum[1-2]`, `sum(int)[1]` and `sum()`.
    let parametrised = full_name.split_once(['[', '(']).filter(|(name, _)| !name.is_empty() && !name.contains(' '));
    let (name, case) = parametrised.unwrap_or((&full_name, ""));
    let id = TestId::new(&attribute(tag, "classname"), name, case.trim_end_matches([']', ')']));
    Test { id, status: Status::Passed, output: String::new() }
}

fn attribute(tag: &BytesStart, name: &str) -> String {
    let Ok(Some(attribute)) = tag.try_get_attribute(name) else { return String::new() };
    attribute.normalized_value(XmlVersion::Implicit1_0).map(|value| value.into_owned()).unwrap_or_default()
}
