//! Finds the widest scope that RBAC lets a user watch.

use davit_engine::ports::ClusterError;

use super::informer::WatchState;
use crate::client::QueryScope;

/// Yields scopes from the widest to the narrowest, for as long as watching them is forbidden.
pub(crate) struct WatchScopeFallback<'a> {
    remaining: std::slice::Iter<'a, QueryScope>,
    /// The state of the watch on the scope that was yielded last.
    state: WatchState,
}

impl<'a> WatchScopeFallback<'a> {
    pub(crate) fn new(scopes: &'a [QueryScope]) -> Self {
        Self { remaining: scopes.iter(), state: WatchState::Starting }
    }

    /// The next scope to try, or `None` once a watch is allowed. It fails if none is allowed, because a
    /// read that is not watched would go stale.
    pub(crate) fn next(&mut self) -> Result<Option<&'a QueryScope>, ClusterError> {
        match &self.state {
            WatchState::Starting => Ok(self.remaining.next()),
            WatchState::Live | WatchState::Interrupted | WatchState::TooLarge => Ok(None),
            WatchState::Failing(error) => Err(error.clone()),
            WatchState::Refused(failure) => match self.remaining.next() {
                Some(narrower) if failure.code() == Some(403) => Ok(Some(narrower)),
                _ => Err(failure.clone().into()),
            },
        }
    }

    /// Records the state of the watch on the scope that was yielded last.
    pub(crate) fn record(&mut self, state: WatchState) {
        self.state = state;
    }

    /// Whether the watch will report no change for a long time, so that its reader must poll.
    pub(crate) fn needs_polling(&self) -> bool {
        self.state == WatchState::TooLarge
    }

    pub(crate) fn is_live(&self) -> bool {
        self.state == WatchState::Live
    }
}
