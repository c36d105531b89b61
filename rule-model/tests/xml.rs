//! Sets survive being written and read, and files that could do harm are refused.
#![allow(clippy::unwrap_used)]

use dbsubset_model::*;
use fastrand::Rng;

struct Maker(Rng);

impl Maker {
    /// Text that XML would trip over. SQL is trimmed when it is read, so it starts and ends with a letter.
    fn text(&mut self) -> String {
        let pieces =
            ["<", "&", "\"", "'", ">", "]]>", "\n", "\r\n", "\t", "  ", "é", "🙂", "&amp;", "--", ")", "\u{85}"];
        format!("a{}z", (0..self.0.usize(..5)).map(|_| pieces[self.0.usize(..pieces.len())]).collect::<String>())
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.0.bool().then(|| make(self))
    }

    fn some<T>(&mut self, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.0.usize(..4)).map(|_| make(self)).collect()
    }

    fn limits(&mut self) -> Limits {
        Limits {
            condition: self.maybe(Self::text),
            cap: self.maybe(|it| Cap { rows: it.0.u64(..), order: it.maybe(Self::text) }),
        }
    }

    fn sample(&mut self) -> Sample {
        if self.0.bool() { Sample::Percent(self.0.f64() * 100.0) } else { Sample::Rows(self.0.u64(..)) }
    }

    fn command(&mut self) -> Command {
        Command { script: self.text(), ignore: self.some(|it| it.0.u32(..).to_string()) }
    }

    fn rule<A>(&mut self, action: A) -> Rule<A> {
        let mut rule = Rule::new(self.0.u16(..), action);
        (rule.id, rule.enabled, rule.comment) = (self.maybe(|it| it.0.u32(..)), self.0.bool(), self.maybe(Self::text));
        rule
    }

    fn extraction_rule(&mut self) -> Rule<ExtractionRule> {
        use ExtractionRule as R;
        let (name, other, stage) = (self.text(), self.text(), if self.0.bool() { Stage::First } else { Stage::Third });
        let action = match self.0.u8(..14) {
            0 => R::AllRows(name),
            1 => R::AllSmall(self.0.u64(..)),
            2 => {
                let mut it = Selector::of(name).in_stage(stage);
                (it.predicate, it.sample, it.tenant) =
                    (self.maybe(Self::text), self.maybe(Self::sample), self.0.bool());
                it.keys = self.maybe(|it| {
                    if it.0.bool() {
                        KeyList::from(&other)
                    } else {
                        KeyList::Rows(it.some(Self::text), it.some(|it| it.some(Self::text)))
                    }
                });
                R::WhereClause(it)
            }
            3 => R::Sample(name, self.sample()),
            4 => R::Skip(name),
            5 => R::Follow(name),
            6 => R::Cut(name),
            7 => R::Limit(name, self.limits()),
            8 => R::Reference { key: name, parent: other },
            9 if self.0.bool() => R::Polymorphic(name),
            9 => R::TypeName { name, table: other },
            10 => {
                let mut it = TableToTable::new(name, other).limited(self.limits()).reaching(if self.0.bool() {
                    Reach::Owned
                } else {
                    Reach::Needed
                });
                (it.on, it.to_controller) = (self.some(|it| (it.text(), it.text())), self.maybe(Self::text));
                R::TableToTable(it)
            }
            11 => R::Never(name),
            12 => R::Expect(
                name,
                [
                    Expectation::All,
                    Expectation::None,
                    Expectation::Subset,
                    Expectation::Between(3, 9),
                    Expectation::Between(1, u64::MAX),
                ][self.0.usize(..5)],
            ),
            _ => R::Command(stage, self.command()),
        };
        self.rule(action)
    }

    fn extraction(&mut self) -> ExtractionSet {
        let mut controller = SourceController::new(self.text(), self.text());
        (controller.schemas.include, controller.schemas.exclude, controller.rules) =
            (self.some(Self::text), self.some(Self::text), self.some(Self::extraction_rule));
        let facts = |it: &mut Self| {
            let [a, b] = [it.text(), it.text()];
            let all = [
                Fact::Column(a.clone(), b.clone(), it.0.bool()),
                Fact::Partition(TableName::bare(&a)),
                Fact::PrimaryKey(a.clone()),
                Fact::Index(a.clone(), b.clone()),
            ];
            (TableName::qualified(&a, &b), all.into_iter().chain([Fact::ForeignKey(a, b)]).collect())
        };
        controller.structure = self.maybe(|it| Structure {
            naming: Naming { case: Case::Ignored, search_path: it.some(Self::text) },
            tables: it.some(facts),
        });
        let mut set = ExtractionSet::new(controller);
        (set.threads, set.seed, set.parameters) =
            (self.maybe(|it| it.0.usize(1..9)), self.0.u64(..3), self.some(|it| (it.text(), it.text())));
        set.budget = self.maybe(|it| if it.0.bool() { Budget::Rows(5) } else { Budget::Bytes(7) });
        set
    }

    fn loader_rule(&mut self) -> Rule<LoaderRule> {
        let others = [Task::Truncate { replace: true }, Task::Load];
        let Some(task) = Task::STANDARD.into_iter().chain(others).nth(self.0.usize(..14)) else {
            let command = self.command();
            return self.rule(LoaderRule::Command(command));
        };
        let (mut manager, has_names) =
            (Manager::new(task), matches!(task, Task::ForeignKeys(_) | Task::Triggers(_) | Task::Indexes(_)));
        if task != Task::Schema {
            manager.errors = [0, 3, Manager::ALL_ERRORS][self.0.usize(..3)];
            manager.objects = self.some(|it| Listed {
                table: it.text(),
                name: it.maybe(Self::text).filter(|_| has_names),
                marked: it.0.bool(),
            });
        }
        self.rule(manager.into())
    }

    fn loader(&mut self) -> LoaderSet {
        let mut it = TargetController::new(self.text(), self.text());
        (it.source, it.keep, it.is_clone, it.rules) =
            (self.maybe(Self::text), self.some(Self::text), self.0.bool(), self.some(Self::loader_rule));
        LoaderSet::new(it)
    }
}

fn parse(text: &str) -> Result<SetFile, Faults> {
    SetFile::parse("set.xml", text.to_owned())
}

#[test]
fn random_sets_survive_being_written_and_read() {
    for seed in 0..1000 {
        let mut maker = Maker(Rng::with_seed(seed));
        let (extraction, loader) = (maker.extraction(), maker.loader());
        assert_eq!(parse(&extraction.to_xml()).unwrap().extraction().unwrap(), extraction, "seed {seed}");
        assert_eq!(parse(&loader.to_xml()).unwrap().loader().unwrap(), loader, "seed {seed}");
    }
}

#[test]
fn a_damaged_file_gives_a_fault_and_no_panic() {
    let text = Maker(Rng::with_seed(7)).extraction().to_xml();
    for (at, _) in text.char_indices() {
        for damaged in [text[..at].to_owned(), format!("{}<{}", &text[..at], &text[at..])] {
            let faults = parse(&damaged).map_or_else(|faults| faults.0, |file| file.faults());
            assert!(faults.iter().all(|fault| fault.line > 0 && fault.column > 0));
        }
    }
}

#[test]
fn entities_deep_nesting_and_later_versions_are_refused() {
    let fault = |text: &str| parse(text).and_then(|file| file.extraction()).unwrap_err().to_string();
    assert!(fault("<!DOCTYPE x [<!ENTITY e SYSTEM 'other.txt'>]><extraction-set/>").contains("DOCTYPE is not allowed"));
    assert!(fault("<extraction-set>&e;</extraction-set>").contains("not one of XML's own"));
    assert!(fault(&"<a>".repeat(100_000)).contains("nested more than 16"));
    assert!(fault("<extraction-set version='2'/>").contains("must be 1"));
}

#[test]
fn a_password_is_neither_written_nor_shown() {
    let set = ExtractionSet::new(SourceController::new("a", "postgres://me:s3cret@db/shop?sslmode=require"));
    assert!(set.to_xml().contains("postgres://me@db/shop?sslmode=require"));
    let typed = parse(
        "<extraction-set version='1'><controller name='a' url='postgres://me:s3cret@db/x' oops=''/></extraction-set>",
    )
    .unwrap();
    assert!(typed.faults().len() == 2 && !Faults(typed.faults()).to_string().contains("s3cret"));
}

#[test]
fn the_shipped_xsd_is_the_parsers_vocabulary() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../schemas/dbsubset.xsd");
    if std::env::var_os("UPDATE_XSD").is_some() {
        std::fs::write(path, xsd()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == xsd(), "run this test with UPDATE_XSD=1");
}
