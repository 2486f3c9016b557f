//! Picks the values at given paths out of a JSON object, in one pass and without building a tree.

use foldhash::HashMap;

use super::scanner::Scanner;
use super::{Code, Value};

/// Paths, each leading to a target of the caller's.
pub struct Paths<T> {
    nodes: Vec<Node<T>>,
    memo: Vec<Memo>,
    walks: u64,
    scratch: String,
}

struct Node<T> {
    /// `"key":`, as most producers write it.
    written: String,
    children: HashMap<String, usize>,
    targets: Vec<T>,
}

/// Producers keep their keys in one order, so the last record predicts the next key. Node 0 is the
/// root, and stands for no guess.
#[derive(Clone, Copy, Default)]
struct Memo {
    first_child: usize,
    next_sibling: usize,
    last_walk: u64,
}

impl<T: Copy> Default for Paths<T> {
    fn default() -> Self {
        let root = Node { written: String::new(), children: HashMap::default(), targets: vec![] };
        Self { nodes: vec![root], memo: vec![Memo::default()], walks: 0, scratch: String::new() }
    }
}

impl<T: Copy> Paths<T> {
    pub fn add<K: AsRef<str>>(&mut self, keys: impl IntoIterator<Item = K>, target: T) {
        let mut node = 0;
        for key in keys {
            let (key, fresh) = (key.as_ref(), self.nodes.len());
            node = *self.nodes[node].children.entry(key.to_owned()).or_insert(fresh);
            if node == fresh {
                let written = format!("{}:", serde_json::Value::from(key));
                self.nodes.push(Node { written, children: HashMap::default(), targets: vec![] });
                self.memo.push(Memo::default());
            }
        }
        self.nodes[node].targets.push(target);
    }

    /// Checks all of `json`, and visits each target that it has a value for.
    pub fn walk(&mut self, json: &str, visit: impl FnMut(T, Value)) -> Result<(), Code> {
        self.walks += 1;
        let Self { nodes, memo, walks, scratch } = self;
        let mut walk = Walk { nodes, memo, id: *walks, scratch, json: Scanner::new(json), visit };
        let is_object = walk.json.peek() == Some(b'{');
        walk.node(0, 0)?;
        match walk.json.peek() {
            Some(_) => Err(Code::NotJson),
            None if is_object => Ok(()),
            None => Err(Code::NotAnObject),
        }
    }
}

struct Walk<'a, T, F> {
    nodes: &'a [Node<T>],
    memo: &'a mut [Memo],
    id: u64,
    scratch: &'a mut String,
    json: Scanner<'a>,
    visit: F,
}

impl<T: Copy, F: FnMut(T, Value)> Walk<'_, T, F> {
    #[inline(always)]
    fn node(&mut self, place: usize, depth: usize) -> Result<(), Code> {
        if std::mem::replace(&mut self.memo[place].last_walk, self.id) == self.id {
            return Err(Code::DuplicateKey);
        }
        let node = &self.nodes[place];
        let next = self.json.peek();
        let start = self.json.position();
        let value = match next {
            Some(b'{') if !node.children.is_empty() => {
                self.object(place, depth + 1)?;
                Value::Nested(self.json.since(start))
            }
            Some(b'[') if !node.children.is_empty() => {
                self.list(place, depth + 1)?;
                Value::Nested(self.json.since(start))
            }
            _ => self.json.value(depth, self.scratch)?,
        };
        for &target in &node.targets {
            (self.visit)(target, value);
        }
        Ok(())
    }

    fn object(&mut self, place: usize, depth: usize) -> Result<(), Code> {
        self.json.take(b'{');
        let mut previous: Option<usize> = None;
        let mut more = !self.json.take(b'}');
        while more {
            let guess = match previous {
                Some(sibling) => &mut self.memo[sibling].next_sibling,
                None => &mut self.memo[place].first_child,
            };
            self.json.peek();
            let child = if *guess != 0 && self.json.take_text(&self.nodes[*guess].written) {
                Some(*guess)
            } else {
                self.nodes[place].children.get(self.json.key(self.scratch)?).copied()
            };
            if let Some(child) = child {
                *guess = child;
                previous = Some(child);
                self.node(child, depth)?;
            } else {
                self.json.value(depth, self.scratch)?;
            }
            more = self.json.more(b'}')?;
        }
        Ok(())
    }

    fn list(&mut self, place: usize, depth: usize) -> Result<(), Code> {
        self.json.take(b'[');
        let mut index = 0_usize;
        let mut more = !self.json.take(b']');
        while more {
            match self.nodes[place].children.get(itoa::Buffer::new().format(index)) {
                Some(&child) => self.node(child, depth)?,
                None => _ = self.json.value(depth, self.scratch)?,
            }
            index += 1;
            more = self.json.more(b']')?;
        }
        Ok(())
    }
}
