//! Descriptions of arrays and groups.

use nthdim::store::{Group, Member, json};
use nthdim::{ErrorKind, Result};
use nthdim_core::shape::Tuple;

use crate::output::table;

pub fn describe(member: &Member) -> Result<String> {
    match member {
        Member::Array(array) => Ok(array.info()?.to_string()),
        Member::Group(group) => {
            let mut rows = Vec::new();
            list(group, "", &mut rows)?;
            let attributes = group.attrs()?.into_iter();
            let attributes =
                attributes.map(|(name, value)| format!("{name} = {}\n", json::text(&value)));
            Ok(format!(
                "group {}\n{}{}",
                group.label(),
                attributes.collect::<String>(),
                table(&rows)
            ))
        }
    }
}

/// Adds a row for each array below `group`.
fn list(group: &Group, prefix: &str, rows: &mut Vec<Vec<String>>) -> Result<()> {
    for name in group.names()? {
        let path = format!("{prefix}{name}");
        match group.get(&name) {
            Ok(Member::Group(inner)) => {
                rows.push(vec![format!("  {path}/")]);
                list(&inner, &format!("{path}/"), rows)?;
            }
            Ok(Member::Array(array)) => {
                let dims: Vec<_> = array.dims()?.into_iter().flatten().collect();
                let dtype = array.dtype().to_string();
                let shape = Tuple(array.shape()).to_string();
                rows.push(vec![format!("  {path}"), dtype, shape, dims.join(", ")]);
            }
            // One array of text, or one that cannot be read, should not hide the rest.
            Err(error) if matches!(error.kind(), ErrorKind::Type | ErrorKind::Value) => {
                let cells = match group.text(&name) {
                    Ok(text) => {
                        let dims: Vec<_> = text.dims.into_iter().flatten().collect();
                        ["text".into(), Tuple(&text.shape).to_string(), dims.join(", ")]
                    }
                    Err(_) => ["unsupported".into(), String::new(), error.to_string()],
                };
                rows.push([format!("  {path}")].into_iter().chain(cells).collect());
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
