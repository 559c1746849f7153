//! Which pages belong together, and in what shape, by the rules of tifffile.

use std::collections::HashMap;

use nthdim_core::Result;
use roxmltree::{Document, Node};
use tiff_reader::Ifd;

use super::page::{Axis, Page};
use crate::json;
use crate::zarr::codec::damaged;

const DESCRIPTION: u16 = 270;

pub struct Series {
    pub page: Page,
    pub axes: Vec<Axis>,
    /// The numbers of its pages, in row-major order. A single one may stand for all, if they follow it
    /// in the file without gaps, as in ImageJ's files of over 4 GB.
    pub pages: Vec<usize>,
}

impl Series {
    fn new(page: Page, outer: impl IntoIterator<Item = Axis>, pages: Vec<usize>) -> Self {
        let axes = outer.into_iter().filter(|axis| axis.len != 1).chain(page.axes()).collect();
        Self { page, axes, pages }
    }

    /// How many pages its shape calls for.
    pub fn page_count(&self) -> usize {
        self.axes.iter().fold(1, |size: usize, axis| size.saturating_mul(axis.len))
            / self.page.size().max(1)
    }
}

fn description(ifd: &Ifd) -> &str {
    ifd.tag(DESCRIPTION).and_then(|tag| tag.value.as_str()).unwrap_or_default()
}

/// The series of a file, of which there is at least one.
pub fn find(ifds: &[Ifd]) -> Result<Vec<Series>> {
    let pages = ifds.iter().map(Page::of).collect::<Result<Vec<_>>>()?;
    let text = description(&ifds[0]);
    let described = shaped(ifds, &pages)
        .or_else(|| ome(text, &pages))
        .or_else(|| imagej(text, &pages).map(|one| vec![one]));
    let Some(all) = described else { return Ok(alike(&pages)) };
    for series in &all {
        let has_all = series.pages.len() == series.page_count() || series.pages.len() == 1;
        if !has_all || series.pages.iter().any(|&number| pages.get(number) != Some(&series.page)) {
            return Err(damaged("its description calls for pages that it lacks"));
        }
    }
    Ok(all)
}

/// Without a description, the pages that are alike make a series.
fn alike(pages: &[Page]) -> Vec<Series> {
    let mut numbers: HashMap<&Page, Vec<usize>> = HashMap::new();
    for (number, page) in pages.iter().enumerate() {
        numbers.entry(page).or_default().push(number);
    }
    let series = |(page, numbers): (&Page, Vec<usize>)| {
        Series::new(page.clone(), [Axis::outer('I', numbers.len())], numbers)
    };
    let mut all = Vec::from_iter(numbers.into_iter().map(series));
    all.sort_by_key(|series| series.pages[0]);
    all
}

/// tifffile's own files, where the first page of each series has its shape in JSON.
fn shaped(ifds: &[Ifd], pages: &[Page]) -> Option<Vec<Series>> {
    let mut all = Vec::new();
    let mut first = 0;
    while let Some(series) =
        ifds.get(first).and_then(|ifd| shaped_from(first, description(ifd), pages))
    {
        first += series.pages.len();
        all.push(series);
    }
    (!all.is_empty()).then_some(all)
}

fn shaped_from(first: usize, text: &str, pages: &[Page]) -> Option<Series> {
    let notes = json::parse(text.as_bytes()).ok()?;
    let shape = json::sizes(notes.get("shape")?)?;
    let page = pages[first].clone();
    // The shape ends in the axes of a page, give or take some of length 1.
    let mut own = page.axes();
    let mut axes = Vec::new();
    for &len in shape.iter().rev() {
        while own.pop_if(|axis| axis.len != len && (axis.len, axis.side) == (1, 1)).is_some() {}
        match own.pop_if(|axis| axis.len == len) {
            Some(axis) => axes.push(axis),
            None if len == 1 || (own.is_empty() && len > 0) => axes.push(Axis::outer('Q', len)),
            None => return None,
        }
    }
    if own.iter().any(|axis| (axis.len, axis.side) != (1, 1)) {
        return None;
    }
    axes.reverse();
    let letters = notes
        .get("axes")
        .and_then(|letters| letters.as_str())
        .filter(|letters| letters.len() == axes.len());
    for (axis, letter) in axes.iter_mut().zip(letters.unwrap_or_default().chars()) {
        axis.letter = letter;
    }
    let mut series = Series { page, axes, pages: vec![first] };
    if notes.get("truncated").is_none_or(|is_truncated| is_truncated != true) {
        series.pages = (first..pages.len()).take(series.page_count()).collect();
    }
    Some(series)
}

/// ImageJ's files, whose description has lines such as `slices=5`.
fn imagej(text: &str, pages: &[Page]) -> Option<Series> {
    let fields: HashMap<_, _> =
        text.strip_prefix("ImageJ=")?.lines().filter_map(|line| line.split_once('=')).collect();
    let count = |name| {
        fields
            .get(name)
            .and_then(|count| count.trim().parse::<usize>().ok())
            .filter(|&count| count > 0)
    };
    let page = pages[0].clone();
    let channels =
        count("channels").filter(|&channels| !(page.is_planar && channels == page.samples));
    let axes = [('T', count("frames")), ('Z', count("slices")), ('C', channels)];
    let mut outer = Vec::from_iter(axes.map(|(letter, len)| Axis::outer(letter, len.unwrap_or(1))));
    if outer.iter().all(|axis| axis.len == 1) {
        outer = vec![Axis::outer('I', count("images").filter(|_| !page.is_planar)?)];
    }
    let mut series = Series::new(page, outer, Vec::new());
    series.pages = (0..pages.len()).take(series.page_count()).collect();
    Some(series)
}

fn children<'a, 'text>(
    node: Node<'a, 'text>,
    name: &'static str,
) -> impl Iterator<Item = Node<'a, 'text>> {
    node.children().filter(move |child| child.tag_name().name() == name)
}

/// OME-TIFF, whose XML describes each image and says which page holds each of its planes. An image that
/// goes on in other files is not followed there.
fn ome(text: &str, pages: &[Page]) -> Option<Vec<Series>> {
    if !text.trim_end().ends_with("OME>") {
        return None;
    }
    let document = Document::parse(text).ok()?;
    let root = document.root_element();
    let images = children(root, "Image").flat_map(|image| children(image, "Pixels"));
    let all = Vec::from_iter(
        images.filter_map(|pixels| ome_image(pixels, root.attribute("UUID"), pages)),
    );
    (!all.is_empty()).then_some(all)
}

fn ome_image(pixels: Node<'_, '_>, own_id: Option<&str>, pages: &[Page]) -> Option<Series> {
    let number = |node: Node<'_, '_>, name: &str| node.attribute(name)?.parse::<usize>().ok();
    let runs = Vec::from_iter(children(pixels, "TiffData"));
    let mut ids = Vec::from_iter(
        runs.iter().flat_map(|&run| children(run, "UUID")).filter_map(|id| id.text()),
    );
    ids.dedup();
    if ids.len() > 1 || own_id.is_some_and(|own| ids.iter().any(|id| *id != own)) {
        return None;
    }
    let page = pages.get(runs.first().and_then(|&run| number(run, "IFD")).unwrap_or(0))?.clone();
    let axis = |letter: char| {
        let len = number(pixels, &format!("Size{letter}"))?;
        // The samples of a pixel count as channels.
        Some(Axis::outer(
            letter,
            if letter == 'C' { len.div_ceil(page.samples.max(1)) } else { len },
        ))
    };
    let outer = pixels
        .attribute("DimensionOrder")?
        .get(2..)?
        .chars()
        .rev()
        .map(axis)
        .collect::<Option<Vec<_>>>()?;
    let count = outer.iter().try_fold(1usize, |count, axis| count.checked_mul(axis.len))?;
    // A plane that no page holds keeps a number that none has, and is reported as missing.
    let mut numbers = vec![usize::MAX; count.min(pages.len() + 1)];
    for &run in &runs {
        let start = |axis: &Axis| number(run, &format!("First{}", axis.letter)).unwrap_or(0);
        let plane = outer
            .iter()
            .fold(0usize, |plane, axis| plane.saturating_mul(axis.len).saturating_add(start(axis)));
        let first = number(run, "IFD");
        let len = number(run, "PlaneCount")
            .or(number(run, "NumPlanes"))
            .unwrap_or(if first.is_some() { 1 } else { count });
        for (slot, page) in
            numbers.iter_mut().skip(plane).take(len).zip(first.unwrap_or(0)..pages.len())
        {
            *slot = page;
        }
    }
    (!runs.is_empty()).then(|| Series::new(page, outer, numbers))
}
