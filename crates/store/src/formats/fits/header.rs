//! The header of a unit: cards of 80 letters, each a keyword and its value.

use fitskit::{HeaderValue, Keyword};
use nthdim_core::{MAX_RANK, Result, Shape};
use serde_json::Value;

use crate::formats::input::Pages;
use crate::json::{self, MAX_DOCUMENT, Object};
use crate::zarr::codec::damaged;

/// Headers and data are padded to a multiple of this many bytes.
pub const BLOCK: usize = 2880;
const CARD: usize = 80;
/// Keywords that may come many times, each with a line of text.
const COMMENTARY: [&str; 2] = ["COMMENT", "HISTORY"];
/// Keywords that describe how the data is stored, without any number at their end. They would be false
/// of a copy.
const STRUCTURAL: [&str; 45] = [
    "SIMPLE", "XTENSION", "BITPIX", "NAXIS", "EXTEND", "PCOUNT", "GCOUNT", "GROUPS", "BSCALE",
    "BZERO", "BLANK", "CHECKSUM", "DATASUM", "END", "CONTINUE", "TFIELDS", "TTYPE", "TFORM",
    "TUNIT", "TSCAL", "TZERO", "THEAP", "ZIMAGE", "ZCMPTYPE", "ZBITPIX", "ZNAXIS", "ZTILE",
    "ZNAME", "ZVAL", "ZMASKCMP", "ZSIMPLE", "ZTENSION", "ZEXTEND", "ZBLOCKED", "ZPCOUNT",
    "ZGCOUNT", "ZHECKSUM", "ZDATASUM", "ZQUANTIZ", "ZDITHER", "ZBLANK", "ZSCALE", "ZZERO",
    "BLOCKED", "",
];

/// The value of each keyword, in order.
#[derive(Default)]
pub struct Header(pub Object);

fn is_structural(name: &str) -> bool {
    STRUCTURAL.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit()))
}

/// The value that `text` begins with. One that is malformed is kept as text, as it does not affect the
/// image.
fn parse_value(text: &str) -> Value {
    let mut card = [b' '; CARD];
    card.iter_mut()
        .zip("VALUE   = ".bytes().chain(text.trim_start().bytes()))
        .for_each(|(to, from)| *to = from);
    match Keyword::parse(&card).map(|keyword| keyword.value) {
        Ok(Some(HeaderValue::Logical(flag))) => flag.into(),
        Ok(Some(HeaderValue::Integer(integer))) => integer.into(),
        Ok(Some(HeaderValue::Float(float))) => json::from_float(float),
        Ok(Some(HeaderValue::String(text))) => text.into(),
        _ => match text.split('/').next().unwrap_or_default().trim() {
            "" => Value::Null,
            other => other.into(),
        },
    }
}

impl Header {
    /// The header that begins at `start`, and where it ends.
    pub(super) fn read(pages: &Pages, start: u64) -> Result<(Self, u64)> {
        let mut header = Self::default();
        let mut last = String::new();
        for block in (start..start + MAX_DOCUMENT as u64).step_by(BLOCK) {
            for card in pages.read(block, BLOCK)?.chunks(CARD) {
                let printable =
                    |&byte: &u8| if (b' '..=b'~').contains(&byte) { char::from(byte) } else { '?' };
                let card = String::from_iter(card.iter().map(printable));
                if card[..8].trim_end() == "END" {
                    return Ok((header, block + BLOCK as u64));
                }
                header.add(&card, &mut last);
            }
        }
        Err(damaged("a header has no end"))
    }

    /// Adds a card. `last` is the keyword of the last value, which `CONTINUE` goes on with.
    fn add(&mut self, card: &str, last: &mut String) {
        let (keyword, rest) = (card[..8].trim_end(), &card[8..]);
        let (name, value) = match (keyword, rest.split_once('=')) {
            _ if COMMENTARY.contains(&keyword) => {
                let lines = self.0.entry(keyword).or_insert(Value::Array(Vec::new()));
                lines
                    .as_array_mut()
                    .into_iter()
                    .for_each(|lines| lines.push(rest.trim_end().into()));
                return;
            }
            ("CONTINUE", _) => {
                if let (Some(Value::String(text)), Value::String(more)) =
                    (self.0.get_mut(last), parse_value(rest))
                {
                    text.push_str(&more);
                }
                return;
            }
            ("HIERARCH", Some((name, value))) => (name.trim(), value),
            (_, Some(("", value))) => (keyword, value),
            _ => return,
        };
        // As in astropy, the first of two cards with one keyword counts.
        *last = if self.0.contains_key(name) { String::new() } else { name.into() };
        self.0.entry(name).or_insert_with(|| parse_value(value));
    }

    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }

    pub(super) fn float(&self, name: &str) -> Option<f64> {
        json::float(self.get(name)?)
    }

    pub(super) fn integer(&self, name: &str) -> Option<i64> {
        json::integer(self.get(name)?)?.try_into().ok()
    }

    pub(super) fn required(&self, name: &str) -> Result<i64> {
        self.integer(name).ok_or_else(|| damaged(format_args!("a header lacks {name}")))
    }

    /// The keyword `name`, which counts something.
    pub(super) fn count(&self, name: &str) -> Result<usize> {
        self.required(name)?.try_into().map_err(|_| damaged(format_args!("{name} is negative")))
    }

    pub(super) fn has_groups(&self) -> bool {
        self.get("GROUPS") == Some(&Value::Bool(true))
    }

    /// The lengths in `NAXISn` after `prefix`, with the slowest axis first.
    pub(super) fn shape(&self, prefix: &str) -> Result<Shape> {
        let rank = self.count(&format!("{prefix}NAXIS"))?;
        if rank > MAX_RANK {
            return Err(damaged(format_args!("it has {rank} axes")));
        }
        (1..=rank).rev().map(|number| self.count(&format!("{prefix}NAXIS{number}"))).collect()
    }

    /// The bytes of data that follow it, without their padding.
    pub(super) fn data_len(&self) -> Result<u64> {
        let mut shape = self.shape("")?;
        if shape.is_empty() {
            return Ok(0);
        }
        if self.has_groups() {
            shape.pop();
        }
        let size = shape.iter().fold(1u64, |size, &len| size.saturating_mul(len as u64));
        let extra = self.count("PCOUNT").unwrap_or(0) as u64;
        let groups = self.count("GCOUNT").unwrap_or(1) as u64;
        Ok(size
            .saturating_add(extra)
            .saturating_mul(groups)
            .saturating_mul(self.required("BITPIX")?.unsigned_abs() / 8))
    }

    /// The keywords that users see.
    pub(super) fn attributes(&self) -> Object {
        let is_shown = |name: &str, value: &Value| {
            !is_structural(name) && (name != "EXTNAME" || value != "COMPRESSED_IMAGE")
        };
        self.0
            .iter()
            .filter(|(name, value)| is_shown(name, value))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    /// Adds the attributes of an array. A name that fits a keyword is put in capitals.
    pub fn extend(&mut self, attrs: Object) {
        for (name, value) in attrs {
            let name = if is_keyword(&name.to_ascii_uppercase()) {
                name.to_ascii_uppercase()
            } else {
                name
            };
            if !is_structural(&name) {
                self.0.entry(name).or_insert(value);
            }
        }
    }

    /// The header as it is stored.
    pub fn to_bytes(&self) -> Vec<u8> {
        let all = self
            .0
            .iter()
            .flat_map(|(name, value)| cards(&ascii(name), value))
            .chain(["END".into()]);
        let mut bytes = all.map(|card| format!("{card:CARD$}")).collect::<String>().into_bytes();
        bytes.resize(bytes.len().next_multiple_of(BLOCK), b' ');
        bytes
    }
}

fn is_keyword(name: &str) -> bool {
    name.len() <= 8
        && name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-'))
}

/// A header holds only printable ASCII.
fn ascii(text: &str) -> String {
    text.chars()
        .map(|c| {
            if (' '..='~').contains(&c) {
                c
            } else if c.is_whitespace() {
                ' '
            } else {
                '?'
            }
        })
        .collect()
}

/// The cards for one keyword, unpadded. There are none if its name leaves no room for its value.
fn cards(name: &str, value: &Value) -> Vec<String> {
    let text_of = |value: &Value| {
        ascii(
            &value
                .as_str()
                .map_or_else(|| json::text(value), |text| text.trim_start_matches('\0').into()),
        )
    };
    if COMMENTARY.contains(&name) {
        let lines =
            value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(text_of);
        let pieces = |line: String| {
            Vec::from_iter(
                (0..line.len().max(1))
                    .step_by(CARD - 8)
                    .map(|at| format!("{name:8}{:.72}", &line[at..])),
            )
        };
        return lines.flat_map(pieces).collect();
    }
    let (mut card, width) = match is_keyword(name) {
        true => (format!("{name:8}= "), 20),
        false => (format!("HIERARCH {} = ", name.replace('=', "_")), 0),
    };
    let plain = match value {
        Value::Null => Some(String::new()),
        Value::Bool(flag) => Some(if *flag { "T" } else { "F" }.into()),
        Value::Number(number) => Some(number.to_string().to_uppercase()),
        _ => None,
    };
    if let Some(plain) = plain {
        return Vec::from_iter(
            Some(format!("{card}{plain:>width$}")).filter(|card| card.len() <= CARD),
        );
    }
    // Long text goes on in further cards, after an ampersand. A quote is written twice.
    let mut cards = Vec::new();
    card.push('\'');
    for letter in text_of(value).chars() {
        let letter = if letter == '\'' { "''".into() } else { letter.to_string() };
        if card.len() + letter.len() + "&'".len() > CARD {
            cards.push(std::mem::replace(&mut card, "CONTINUE  '".into()) + "&'");
        }
        card += &letter;
    }
    cards.push(format!("{card:19}'"));
    if cards[0].len() > CARD { Vec::new() } else { cards }
}
