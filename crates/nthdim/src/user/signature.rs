//! The signatures of generalised ufuncs, such as `(n),(n,m)->(m)`.

use std::str::FromStr;

use nthdim_core::{Error, Result, error};

/// The names of the core axes of one array. A name that is a number fixes the length.
pub type CoreAxes = Vec<String>;

#[derive(Clone, Debug, PartialEq)]
pub struct GufuncSignature {
    pub inputs: Vec<CoreAxes>,
    pub outputs: Vec<CoreAxes>,
}

/// One side of a signature, which has no spaces.
fn cores(side: &str) -> Option<Vec<CoreAxes>> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let core = |list: &str| {
        let names = list.strip_suffix(',').unwrap_or(list).split(',').filter(|_| !list.is_empty());
        names.map(|name| is_name(name).then(|| name.to_owned())).collect()
    };
    side.strip_prefix('(')?.strip_suffix(')')?.split("),(").map(core).collect()
}

impl FromStr for GufuncSignature {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let compact: String = text.split_whitespace().collect();
        let parse =
            |(inputs, outputs)| Some(Self { inputs: cores(inputs)?, outputs: cores(outputs)? });
        let refusal = || error!(Value, "{text:?} is not a signature such as \"(n),(n,m)->(m)\"");
        compact.split_once("->").and_then(parse).ok_or_else(refusal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signatures_parse_or_are_refused() {
        let parsed: GufuncSignature = " (n, m),() -> (m,),(3)".parse().unwrap();
        assert_eq!(parsed.inputs, [vec!["n", "m"], vec![]]);
        assert_eq!(parsed.outputs, [["m"], ["3"]]);
        for bad in ["", "(n)", "(n)->", "n->()", "(n)(m)->()", "(n,,m)->()", "(,)->()", "(n?)->()"]
        {
            assert!(bad.parse::<GufuncSignature>().is_err(), "{bad}");
        }
    }
}
