//! Stored collections, for code that does not know their types.

use super::pages::missing;
use crate::Result;
use crate::yson::{self, Map, Yson};

/// Gives the page with this number, of the collection at hand.
pub type ReadPage<'a> = &'a mut dyn FnMut(u64) -> Result<Option<Vec<u8>>>;

type Items = Vec<(Yson, Yson)>;

/// All of a collection.
pub struct Untyped {
    pub(crate) header: Yson,
    pub(crate) entries: Items,
}

impl Untyped {
    /// Reads the collection that has this root.
    pub fn read(root: &[u8], pages: ReadPage<'_>) -> Result<Self> {
        let (header, _, _, entries, children): (_, u64, u64, _, _) = yson::from_slice(root)?;
        let mut all = Self { header, entries };
        all.read_children(children, pages)?;
        Ok(all)
    }

    fn read_children(&mut self, children: Items, pages: ReadPage<'_>) -> Result {
        for (_, place) in children {
            let (entries, children): (Items, _) = yson::from_slice(&page_at(place, pages)?)?;
            self.entries.extend(entries);
            self.read_children(children, pages)?;
        }
        Ok(())
    }

    /// A map, a set or a list as people read it. A map whose keys are not all text is a list of pairs.
    pub fn readable(self) -> Yson {
        let has_text_keys = self.entries.iter().all(|(key, _)| key.as_str().is_some());
        let entries = self.entries.into_iter();
        match self.header.as_str() {
            Some("set") => entries.map(|(item, _)| item).collect(),
            Some("list") => entries.map(|(_, item)| item).collect(),
            _ if has_text_keys => {
                let named = |(key, value): (Yson, _)| Some((key.as_str()?.to_owned(), value));
                Map::from_iter(entries.filter_map(named)).into()
            }
            _ => entries.map(|(key, value)| Yson::List(vec![key, value])).collect(),
        }
    }
}

fn page_at(place: Yson, pages: ReadPage<'_>) -> Result<Vec<u8>> {
    match place {
        Yson::Uint(number) => pages(number)?.ok_or_else(|| missing(number)),
        Yson::String(bytes) => Ok(bytes),
        _ => Err("a collection is damaged".into()),
    }
}

/// A root or a page with all pages under it inside, for a host that has one value per key.
pub fn fold(page: &[u8], pages: ReadPage<'_>) -> Result<Vec<u8>> {
    // Entries are left as they are, as only their own type reads and writes them exactly.
    let mut items = Vec::new();
    yson::for_each_item(page, |item| {
        items.push(item);
        Ok(())
    })?;
    let children = items.pop().ok_or("a collection is damaged")?;

    let mut folded = vec![b'['];
    for item in items {
        folded.extend_from_slice(item);
        folded.push(b';');
    }
    folded.push(b'[');
    yson::for_each_item(children, |child| {
        let mut pair = Vec::new();
        yson::for_each_item(child, |item| {
            pair.push(item);
            Ok(())
        })?;
        let [key, place] = pair[..] else { return Err("a collection is damaged".into()) };
        let inside = Yson::String(fold(&page_at(yson::from_slice(place)?, pages)?, pages)?);
        folded.extend([&b"["[..], key, b";", &yson::to_binary(&inside)?, b"];"].concat());
        Ok(())
    })?;
    folded.extend(b"]]");
    Ok(folded)
}
