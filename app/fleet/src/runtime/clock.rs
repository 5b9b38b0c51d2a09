//! The time, which tests can set.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

/// Timers run on the monotonic clock, which no setting of the time moves and which stands during sleep.
#[derive(Clone, Default)]
pub struct Clock {
    fixed: Option<Rc<Cell<(Instant, Timestamp)>>>,
}

impl Clock {
    pub fn now(&self) -> Instant {
        self.fixed.as_ref().map_or_else(Instant::now, |fixed| fixed.get().0)
    }

    pub fn time(&self) -> Timestamp {
        self.fixed.as_ref().map_or_else(Timestamp::now, |fixed| fixed.get().1)
    }

    pub fn instant_of(&self, at: Timestamp) -> Instant {
        let ahead = self.time().duration_until(at).try_into().unwrap_or(Duration::ZERO);
        self.now() + ahead
    }
}

#[cfg(test)]
impl Clock {
    pub fn fake() -> Self {
        Self {
            fixed: Some(Rc::new(Cell::new((Instant::now(), Timestamp::from_second(1_800_000_000).unwrap())))),
        }
    }

    pub fn advance(&self, by: Duration) {
        self.fixed.as_ref().unwrap().set((self.now() + by, self.time() + by));
    }
}
