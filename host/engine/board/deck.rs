//! The cards of one kind that a commit has read, as it has changed them so far.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{CardRow, IdRange, Map, Query};
use crate::engine::compared::MAX_VALUE_SIZE;

/// A pile that is read again is read four times as far, but by no more than this.
const LARGEST_STEP: u32 = 1024;

/// Only `text` can hold a slash.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub scope: Arc<str>,
    pub key: Arc<str>,
    pub text: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pile {
    pub kind: &'static str,
    pub scope: Arc<str>,
    pub text: Arc<str>,
}

impl Pile {
    pub fn new(kind: &'static str, scope: &Arc<str>) -> Self {
        Self { kind, scope: scope.clone(), text: Arc::default() }
    }

    pub fn id(&self) -> String {
        [self.kind, &self.scope, &self.text].join("/")
    }
}

/// A card that equals its default is not stored.
pub trait Card: Clone + Default + PartialEq + Serialize + DeserializeOwned {
    const KIND: &str;
    /// False if its names have only a text.
    const IS_SCOPED: bool = true;

    /// The pile that it lies in, and its rank there.
    fn place(&self, _name: &Name) -> Option<(Pile, i64)> {
        None
    }

    /// The text comes first, so that all of one owner's cards are one range.
    fn id(name: &Name) -> String {
        match Self::IS_SCOPED {
            true => [Self::KIND, &name.text, &name.scope, &name.key].join("/"),
            false => [Self::KIND, &name.text].join("/"),
        }
    }

    /// None for the id of another kind of card.
    fn name_in(id: &str) -> Option<Name> {
        let text = id.strip_prefix(Self::KIND)?.strip_prefix('/')?;
        if !Self::IS_SCOPED {
            return Some(Name { text: text.into(), ..Name::default() });
        }
        let mut parts = text.rsplitn(3, '/').map(Arc::from);
        Some(Name { key: parts.next()?, scope: parts.next()?, text: parts.next()? })
    }

    /// What can safely stand in for one that is damaged, if anything can.
    fn stand_in() -> Option<Self> {
        None
    }

    fn parse(id: &str, body: &str) -> Result<Self> {
        serde_json::from_str(body).with_context(|| format!("the card {id:?} is unreadable"))
    }
}

#[derive(Default)]
struct Slot<T> {
    stored: T,
    card: T,
    is_read: bool,
    is_damaged: bool,
}

/// How far into a stored pile it has read.
#[derive(Clone, Copy, Default)]
struct Seen {
    count: u32,
    /// The least rank that an unseen card can have, if there may be any.
    beyond: Option<i64>,
}

#[derive(Default)]
pub struct Deck<T> {
    slots: Map<Name, Slot<T>>,
    piles: Map<Pile, BTreeSet<(i64, Name)>>,
    seen: Map<Pile, Seen>,
    wanted: Vec<Name>,
    wanted_piles: BTreeMap<Pile, u32>,
    wanted_ranges: Vec<IdRange>,
}

impl<T: Card> Deck<T> {
    /// The next fetch reads it, unless it is known.
    pub fn want(&mut self, name: &Name) {
        if !self.slots.contains_key(name) {
            self.slots.insert(name.clone(), Slot::default());
            self.wanted.push(name.clone());
        }
    }

    /// The next fetch reads at least `more` further cards of the pile, if it has any.
    pub fn want_pile(&mut self, pile: &Pile, more: u32) {
        let seen = self.seen.get(pile);
        if seen.is_none_or(|seen| seen.beyond.is_some()) {
            let count = seen.map_or(0, |seen| seen.count);
            let wanted = self.wanted_piles.entry(pile.clone()).or_default();
            *wanted = (count + more.max(LARGEST_STEP.min(count * 3))).max(*wanted);
        }
    }

    /// For the cards whose id, after their kind, is `prefix` and then any text that sorts after `after`.
    pub fn want_range(&mut self, prefix: &str, after: Option<&str>, most: u32) {
        let prefix = [T::KIND, prefix].join("/");
        let first = after.map_or_else(|| prefix.clone(), |after| format!("{prefix}{after}\u{1}"));
        let last =
            prefix + &char::MAX.to_string().repeat(MAX_VALUE_SIZE.div_ceil(char::MAX.len_utf8()));
        self.wanted_ranges.push(IdRange { first, last, most });
    }

    /// Of all that it has asked for or come upon.
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.slots.keys()
    }

    pub fn knows(&self, name: &Name) -> bool {
        self.slots.get(name).is_some_and(|slot| slot.is_read)
    }

    pub fn has_seen(&self, pile: &Pile) -> bool {
        self.seen.contains_key(pile)
    }

    /// Says that the stored pile has no card below this rank, or none at all.
    pub fn assume(&mut self, pile: &Pile, beyond: Option<i64>) {
        self.seen.entry(pile.clone()).or_insert(Seen { count: 0, beyond });
    }

    pub fn get(&self, name: &Name) -> Option<&T> {
        self.slots.get(name).map(|slot| &slot.card)
    }

    /// A copy, or the default.
    pub fn read(&self, name: &Name) -> T {
        self.get(name).cloned().unwrap_or_default()
    }

    /// As it was before this commit.
    pub fn stored(&self, name: &Name) -> Option<&T> {
        self.slots.get(name).map(|slot| &slot.stored)
    }

    /// All that it knows, but for those that do not exist.
    pub fn all(&self) -> impl Iterator<Item = (&Name, &T)> {
        let cards = self.slots.iter().map(|(name, slot)| (name, &slot.card));
        cards.filter(|(_, card)| **card != T::default())
    }

    /// The card must have been fetched.
    pub fn change<R>(&mut self, name: &Name, change: impl FnOnce(&mut T) -> R) -> R {
        debug_assert!(self.knows(name), "{} was not fetched", T::id(name));
        let place = self.slots.get_index_of(name);
        let place =
            place.unwrap_or_else(|| self.slots.insert_full(name.clone(), Slot::default()).0);
        let card = &mut self.slots[place].card;
        let before = place_of(card, name);
        let result = change(card);
        let after = place_of(card, name);
        if before != after {
            if let Some((pile, rank)) = before {
                self.piles.entry(pile).or_default().remove(&(rank, name.clone()));
            }
            self.lay(name, after);
        }
        result
    }

    pub fn remove(&mut self, name: &Name) -> T {
        self.change(name, std::mem::take)
    }

    fn lay(&mut self, name: &Name, place: Option<(Pile, i64)>) {
        if let Some((pile, rank)) = place {
            self.piles.entry(pile).or_default().insert((rank, name.clone()));
        }
    }

    /// The least rank that an unread card of the pile can have, if there may be one.
    pub fn beyond(&self, pile: &Pile) -> Option<i64> {
        self.seen.get(pile).map_or(Some(i64::MIN), |seen| seen.beyond)
    }

    /// Every known card in the pile, in order.
    pub fn known(&self, pile: &Pile) -> impl Iterator<Item = (i64, &Name)> + use<'_, T> {
        self.piles.get(pile).into_iter().flatten().map(|(rank, name)| (*rank, name))
    }

    /// Those of them that no unread card comes before.
    pub fn front(&self, pile: &Pile) -> impl Iterator<Item = (i64, &Name)> + use<'_, T> {
        let beyond = self.beyond(pile);
        self.known(pile).take_while(move |(rank, _)| beyond.is_none_or(|beyond| *rank <= beyond))
    }

    /// The first `most` of `front`, up to a rank.
    pub fn due(&self, pile: &Pile, up_to: i64, most: usize) -> Vec<Name> {
        let due = self.front(pile).take_while(|(rank, _)| *rank <= up_to);
        due.take(most).map(|(_, name)| name.clone()).collect()
    }

    /// No card in the pile has a lower rank. None if it is empty.
    pub fn least(&self, pile: &Pile) -> Option<i64> {
        self.known(pile).map(|(rank, _)| rank).take(1).chain(self.beyond(pile)).min()
    }
}

fn place_of<T: Card>(card: &T, name: &Name) -> Option<(Pile, i64)> {
    card.place(name).filter(|_| *card != T::default())
}

/// What the board does with each of its decks, whatever their kind.
pub(super) trait AnyDeck: Send {
    fn ask(&self, query: &mut Query);
    /// It passes over a card of another kind, and one that it knows.
    fn take_in(&mut self, row: &CardRow) -> Result<()>;
    /// `piles` gives the answers in the order in which the decks asked.
    fn hear(
        &mut self,
        cards: &[CardRow],
        piles: &mut std::vec::IntoIter<Vec<CardRow>>,
    ) -> Result<()>;
    fn write(&self, put: &mut Vec<CardRow>, dropped: &mut Vec<String>);
    fn check(&self, row: &CardRow) -> Result<()>;
}

impl<T: Card + Send> AnyDeck for Deck<T> {
    fn ask(&self, query: &mut Query) {
        query.cards.extend(self.wanted.iter().map(T::id));
        query.piles.extend(self.wanted_piles.iter().map(|(pile, count)| (pile.id(), *count)));
        query.ranges.extend(self.wanted_ranges.iter().cloned());
    }

    fn take_in(&mut self, row: &CardRow) -> Result<()> {
        let Some(name) = T::name_in(&row.id) else { return Ok(()) };
        if !self.knows(&name) {
            let parsed = T::parse(&row.id, &row.body);
            let is_damaged = parsed.is_err();
            let card = parsed.or_else(|why| T::stand_in().ok_or(why))?;
            self.lay(&name, place_of(&card, &name));
            self.slots.insert(name, Slot { stored: card.clone(), card, is_read: true, is_damaged });
        }
        Ok(())
    }

    fn hear(
        &mut self,
        cards: &[CardRow],
        piles: &mut std::vec::IntoIter<Vec<CardRow>>,
    ) -> Result<()> {
        if !self.wanted.is_empty() || !self.wanted_ranges.is_empty() {
            self.wanted_ranges.clear();
            cards.iter().try_for_each(|row| self.take_in(row))?;
        }
        for ((pile, count), rows) in std::mem::take(&mut self.wanted_piles).into_iter().zip(piles) {
            rows.iter().try_for_each(|row| self.take_in(row))?;
            let last = rows.last().filter(|_| rows.len() as u32 >= count);
            let beyond = last.and_then(|row| Some(row.place.as_ref()?.1));
            self.seen.insert(pile, Seen { count, beyond });
        }
        for name in self.wanted.drain(..) {
            self.slots.entry(name).or_default().is_read = true;
        }
        Ok(())
    }

    fn check(&self, row: &CardRow) -> Result<()> {
        T::name_in(&row.id).map_or(Ok(()), |_| T::parse(&row.id, &row.body).map(drop))
    }

    fn write(&self, put: &mut Vec<CardRow>, dropped: &mut Vec<String>) {
        for (name, Slot { card, .. }) in
            self.slots.iter().filter(|(_, it)| it.card != it.stored || it.is_damaged)
        {
            if *card == T::default() {
                dropped.push(T::id(name));
            } else {
                let place = card.place(name).map(|(pile, rank)| (pile.id(), rank));
                // Only a map with keys that are not strings can fail.
                let body = serde_json::to_string(card).unwrap_or_default();
                put.push(CardRow { id: T::id(name), place, body });
            }
        }
    }
}
