//! A tree against `BTreeMap`, through encodings to both kinds of host.

use std::collections::BTreeMap;

use atomic_refcell::AtomicRefCell;

use super::map::Kind;
use super::*;
use crate::schema::Schema;
use crate::seam::Backend;
use crate::{Result, yson};

type Numbers = Tree<u64, String, Kind>;

#[derive(Default)]
struct Host {
    root: Option<Vec<u8>>,
    pages: BTreeMap<u64, Vec<u8>>,
    keeps_pages: bool,
}

impl Backend for Host {
    fn columns(&self, _: usize) -> Option<&Schema> {
        None
    }

    fn value(&self, _: usize, _: usize) -> Option<&[u8]> {
        self.root.as_deref()
    }

    fn keeps_pages(&self) -> bool {
        self.keeps_pages
    }

    fn page(&self, _: usize, _: usize, number: u64) -> Result<Option<Vec<u8>>> {
        Ok(self.pages.get(&number).cloned())
    }
}

impl Host {
    fn load(&self) -> Numbers {
        let Some(root) = &self.root else { return Numbers::default() };
        let mut tree: Numbers = yson::from_slice(root).unwrap();
        tree.note_size(root.len());
        tree
    }

    /// Returns how many bytes that took.
    fn save(&mut self, tree: &mut Numbers) -> usize {
        let mut bytes = Vec::new();
        let mut changes = Vec::new();
        let mut out = PageWriter::new(&mut bytes, &mut changes, (self, 0, 0));
        let start = tree.encode(&mut out).unwrap().then_some(out.start);
        self.root = start.map(|start| bytes[start..].to_vec());
        for change in changes {
            let old = match change.value {
                Some(range) => self.pages.insert(change.number, bytes[range].to_vec()),
                None => self.pages.remove(&change.number),
            };
            assert_eq!(old.map(|page| page.len()), change.old_length);
        }
        bytes.len()
    }

    fn with<R>(
        &self,
        tree: &AtomicRefCell<Numbers>,
        act: impl FnOnce(&mut Paged<'_, u64, String, Kind>) -> R,
    ) -> R {
        act(&mut Paged { tree: tree.borrow_mut(), pages: PageReader::new(self, 0, 0) })
    }
}

fn act_on_both(
    paged: &mut Paged<'_, u64, String, Kind>,
    model: &mut BTreeMap<u64, String>,
    random: &mut fastrand::Rng,
    is_growing: bool,
) -> Result {
    let key = random.u64(..300);
    match random.u16(..1000) {
        0 => {
            paged.clear()?;
            model.clear();
        }
        1..600 if is_growing => {
            let value = "x".repeat(if random.u8(..20) == 0 { 9000 } else { key as usize % 7 });
            assert_eq!(paged.insert(key, value.clone())?, model.insert(key, value));
        }
        1..500 => assert_eq!(paged.pop_from(|_| false, |_| true)?, model.pop_first()),
        500..800 => assert_eq!(paged.remove(&key)?, model.remove(&key)),
        _ => {
            assert_eq!(paged.get(&key)?, model.get(&key));
            assert_eq!(paged.last_before(|own| *own < key)?, model.range(..key).next_back());
            let range = paged.range(key..key + 30).collect::<Result<Vec<_>>>()?;
            assert_eq!(range, Vec::from_iter(model.range(key..key + 30)));
        }
    }
    assert_eq!(paged.len(), model.len() as u64);
    Ok(())
}

#[test]
fn it_agrees_with_a_map_in_memory_and_leaves_no_page_behind() -> Result {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut host = Host::default();
        let mut model = BTreeMap::new();
        let mut tree = AtomicRefCell::new(host.load());
        for batch in 0..60 {
            for _ in 0..random.usize(..40) {
                host.with(&tree, |paged| act_on_both(paged, &mut model, &mut random, batch < 35))?;
            }
            host.save(tree.get_mut());
            if random.u8(..4) == 0 {
                host.keeps_pages = random.bool();
                if let Some(root) = host.root.as_mut().filter(|_| !host.keeps_pages) {
                    *root = fold(root, &mut |number| Ok(host.pages.remove(&number)))?;
                    assert!(host.pages.is_empty(), "seed {seed}");
                }
                *tree.get_mut() = host.load();
            }
        }
        host.with(&tree, |paged| paged.clear())?;
        host.save(tree.get_mut());
        assert!(host.root.is_none() && host.pages.is_empty(), "seed {seed}");
    }
    Ok(())
}

#[test]
fn one_insertion_writes_one_path_however_large_the_tree() -> Result {
    let mut host = Host { keeps_pages: true, ..Host::default() };
    let mut tree = AtomicRefCell::new(host.load());
    for key in 0..10_000 {
        host.with(&tree, |paged| paged.insert(key * 2, "value".into()))?;
    }
    let whole = host.save(tree.get_mut());

    let mut tree = AtomicRefCell::new(host.load());
    host.with(&tree, |paged| paged.insert(9001, "value".into()))?;
    assert!(host.save(tree.get_mut()) < whole / 200);
    Ok(())
}
