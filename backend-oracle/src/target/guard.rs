//! Tells whether a target is a source, by what the two servers say.

use dbsubset_engine::{Error, Result};

use crate::site::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kinship {
    Other,
    /// The same instance of the same database.
    Same,
    /// The same names on another host: a node of the same cluster, or a copy.
    Namesake,
    /// Perhaps the primary of which the source is a standby.
    Primary,
}

impl Kinship {
    /// `is_clone` is the user's word, which counts only where the servers cannot tell.
    pub(super) fn of(target: &Site, source: &Site, is_clone: bool) -> Self {
        let is_named_alike = target.unique_name == source.unique_name;
        if target.lineage != source.lineage || is_named_alike && target.container != source.container {
            return Self::Other;
        }
        match (is_named_alike, is_clone) {
            (true, _) if target.instance == source.instance => Self::Same,
            (true, false) => Self::Namesake,
            (false, false) if source.is_standby => Self::Primary,
            _ => Self::Other,
        }
    }

    /// Fails unless it is another database.
    pub(super) fn refuse(self) -> Result<()> {
        let clone =
            "If it is a copy, add `--target-is-clone`. To load other schemas of it, add `--map-schema FROM TO`.";
        let (message, advice) = match self {
            Self::Other => return Ok(()),
            Self::Same => ("it is the source's database", "To load other schemas of it, add `--map-schema FROM TO`."),
            Self::Namesake => ("it has the source's id and name, and may be another node of the same database", clone),
            Self::Primary => ("the source is a standby, and this may be its primary", clone),
        };
        Err(Error::refused(message).advise(advice))
    }
}

#[cfg(test)]
mod tests {
    use super::Kinship::{Namesake, Other, Primary, Same};
    use super::*;

    #[test]
    fn only_the_user_can_tell_a_copy_from_a_node_or_a_primary() {
        let site = |lineage: &str, name: &str, instance: &str, is_standby| Site {
            lineage: lineage.into(),
            unique_name: name.into(),
            instance: instance.into(),
            is_standby,
            ..Site::default()
        };
        let target = site("1", "PROD", "a/prod1", false);
        for (source, expected) in [
            (site("1", "PROD", "a/prod1", false), [Same, Same]),
            (site("1", "PROD", "b/prod2", false), [Namesake, Other]),
            (site("1", "STANDBY", "c/standby", true), [Primary, Other]),
            (site("1", "ORIGINAL", "c/original", false), [Other, Other]),
            (site("2", "PROD", "a/prod1", false), [Other, Other]),
            (Site { container: "OTHER".into(), ..target.clone() }, [Other, Other]),
        ] {
            assert_eq!([false, true].map(|is_clone| Kinship::of(&target, &source, is_clone)), expected);
        }
    }
}
