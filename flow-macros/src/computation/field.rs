//! One thing that a computation touches.

use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, Ident, LitStr, Result, Type};

use crate::options::{Options, check_distinct, check_id};
use crate::types::{behind, inside, is_named, with_lifetime};

const ATTRIBUTES: [&str; 12] = [
    "group",
    "counter",
    "state",
    "external_state",
    "joined_state",
    "output",
    "timer",
    "visitor",
    "parameter",
    "resource",
    "input",
    "window",
];

/// Each collection as a field, and as a function's argument.
pub const COLLECTIONS: [(&str, &str); 3] =
    [("MapState", "MapMut"), ("SetState", "SetMut"), ("ListState", "ListMut")];

pub struct Field {
    pub name: Ident,
    /// The type that the user chose: of the state, the message, the parameter or the resource.
    pub ty: Type,
    pub role: Role,
}

pub enum Role {
    State(State),
    Output {
        stream: Option<LitStr>,
        from: Vec<Origin>,
    },
    Timer {
        name: LitStr,
        kind: Option<Ident>,
        rearms: bool,
        is_deadline: bool,
        from: Vec<Origin>,
    },
    Visitor(LitStr),
    Parameter {
        name: LitStr,
        dynamic: bool,
        default: Option<TokenStream>,
    },
    Resource(LitStr),
    Counter(LitStr),
    Component,
    /// `result` is present in a function, whose accumulator is emitted.
    Window {
        result: Option<WindowResult>,
    },
}

pub struct WindowResult {
    pub stream: Option<LitStr>,
}

pub struct State {
    pub name: LitStr,
    pub was: Option<LitStr>,
    pub owner: Owner,
    /// `protobuf` or `raw`.
    pub format: Option<Ident>,
    pub key: Vec<LitStr>,
    /// `key = []`.
    pub has_global_key: bool,
    pub ttl: Option<Ttl>,
    /// Whether the field is a `MapState`, a `SetState` or a `ListState`.
    pub is_collection: bool,
}

pub struct Ttl {
    pub length: LitStr,
    pub by_event_time: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Internal,
    External,
    Joined,
}

/// An entry of `from = [...]`.
pub enum Origin {
    Type(Box<Type>),
    Named(LitStr),
}

impl Parse for Origin {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        if input.peek(LitStr) {
            input.parse().map(Self::Named)
        } else {
            input.parse().map(Self::Type)
        }
    }
}

fn is_ours(attribute: &Attribute) -> bool {
    ATTRIBUTES.iter().any(|name| attribute.path().is_ident(name))
}

pub fn strip(attributes: &mut Vec<Attribute>) {
    attributes.retain(|attribute| !is_ours(attribute));
}

/// The one attribute of ours on a field or an argument.
pub fn only_attribute(attributes: &[Attribute]) -> Result<Option<&Attribute>> {
    let mut ours = attributes.iter().filter(|attribute| is_ours(attribute));
    match (ours.next(), ours.next()) {
        (_, Some(second)) => {
            Err(Error::new_spanned(second, "a field has one role; keep one attribute"))
        }
        (first, None) => Ok(first),
    }
}

impl Field {
    pub fn of_struct(name: &Ident, ty: &Type, attributes: &[Attribute]) -> Result<Self> {
        let role = match Role::parse(name, ty, attributes)? {
            Role::Window { result: Some(WindowResult { stream: Some(stream) }) } => {
                let fix =
                    "a struct emits from `close`; declare a `Stream` field, and take this out";
                return Err(Error::new(stream.span(), fix));
            }
            Role::Window { .. } => Role::Window { result: None },
            Role::State(state) if COLLECTIONS.iter().any(|(field, _)| is_named(ty, field)) => {
                return Ok(Self::new(name, ty, Role::State(state.into_collection(ty)?)));
            }
            role => role,
        };
        let (inner, expected) = match &role {
            Role::State(State { owner: Owner::Joined, .. }) => {
                (inside(ty, "Joined"), "joined state is read-only; make the field `Joined<T>`")
            }
            Role::State(_) => (
                inside(ty, "State"),
                "make the field `State<T>`, `MapState<K, V>`, `SetState<T>` or `ListState<T>`",
            ),
            Role::Output { .. } => (inside(ty, "Stream"), "make the field `Stream<YourMessage>`"),
            Role::Timer { is_deadline, .. } => (
                (*is_deadline || is_named(ty, "Timer")).then_some(ty),
                "make the field a `Timer` or a `Deadline`",
            ),
            Role::Visitor(_) => {
                (is_named(ty, "Visitor").then_some(ty), "make the field a `Visitor`")
            }
            Role::Resource(_) => {
                (inside(ty, "Arc"), "a resource is shared; make the field `Arc<YourResource>`")
            }
            Role::Counter(_) => {
                (is_named(ty, "Counter").then_some(ty), "make the field a `Counter`")
            }
            Role::Component => {
                (inside(ty, "Arc"), "a component is shared; make the field `Arc<YourComponent>`")
            }
            Role::Window { .. } => (inside(ty, "Accumulator"), "make the field `Accumulator<T>`"),
            Role::Parameter { .. } => (Some(ty), ""),
        };
        Ok(Self::new(name, inner.ok_or_else(|| Error::new_spanned(ty, expected))?, role))
    }

    pub fn new(name: &Ident, ty: &Type, role: Role) -> Self {
        Self { name: name.clone(), ty: with_lifetime(ty, "'static"), role }
    }
}

impl Role {
    pub fn parse(field: &Ident, ty: &Type, attributes: &[Attribute]) -> Result<Self> {
        let Some(attribute) = only_attribute(attributes)? else {
            return Self::unmarked(field, ty);
        };
        let kind = attribute.path().require_ident()?.to_string();
        let known: &[&str] = match kind.as_str() {
            "state" => &["protobuf", "raw", "ttl", "event_time", "current_time", "was"],
            "external_state" => &["protobuf", "was"],
            "joined_state" => &["key", "protobuf"],
            "output" => &["from"],
            "timer" => &["event_time", "system_time", "current_time", "rearms", "from"],
            "parameter" => &["default", "dynamic"],
            _ => &[],
        };
        let mut options = Options::of(attribute, known)?;
        let example =
            format!("#[{kind}(\"{}name\")]", if kind.ends_with("_state") { "/" } else { "" });
        let from = options.list("from", "[Input, \"timer\"]")?;
        let mut id = || -> Result<LitStr> {
            let id = options.required_name(&example)?;
            check_id(&id)?;
            Ok(id)
        };
        let role = match kind.as_str() {
            "state" => Self::State(State::parse(&mut options, Owner::Internal, &example)?),
            "external_state" => Self::State(State::parse(&mut options, Owner::External, &example)?),
            "joined_state" => Self::State(State::parse(&mut options, Owner::Joined, &example)?),
            "visitor" => Self::Visitor(id()?),
            "resource" => Self::Resource(id()?),
            "counter" => Self::Counter(id()?),
            "timer" => Self::Timer {
                name: id()?,
                kind: options.choice(&["event_time", "system_time", "current_time"])?,
                rearms: options.flag("rearms")?.is_some() || is_named(ty, "Deadline"),
                is_deadline: is_named(ty, "Deadline"),
                from,
            },
            "group" => {
                return Err(Error::new_spanned(
                    attribute,
                    "add `group` to the attribute of a function that takes a row, and then this",
                ));
            }
            "output" => Self::Output { stream: options.name(), from },
            "window" => Self::Window { result: Some(WindowResult { stream: options.name() }) },
            "parameter" => Self::Parameter {
                name: options
                    .name()
                    .unwrap_or_else(|| LitStr::new(&field.unraw().to_string(), field.span())),
                dynamic: options.flag("dynamic")?.is_some(),
                default: options.default(),
            },
            _ => {
                return Err(Error::new_spanned(
                    attribute,
                    "`#[input]` goes on a function's first argument; a struct says `inputs = [Type(\"stream\")]`",
                ));
            }
        };
        options.finish(&example)?;
        Ok(role)
    }

    fn unmarked(field: &Ident, ty: &Type) -> Result<Self> {
        if is_named(ty, "Stream") {
            return Ok(Self::Output { stream: None, from: Vec::new() });
        }

        if is_named(behind(ty, false).unwrap_or(ty), "Arc") {
            return Ok(Self::Component);
        }

        if is_named(ty, "Accumulator") {
            return Err(Error::new(field.span(), "mark it `#[window]`"));
        }

        let needs = [
            ("Counter", "#[counter(\"name\")]"),
            ("State", "#[state(\"name\")]"),
            ("MapState", "#[state(\"name\")]"),
            ("SetState", "#[state(\"name\")]"),
            ("ListState", "#[state(\"name\")]"),
            ("Deadline", "#[timer(\"name\", event_time)]"),
            ("Joined", "#[joined_state(\"/name\")]"),
            ("Timer", "#[timer(\"name\", current_time)]"),
            ("Visitor", "#[visitor(\"name\")]"),
        ];
        let message = match needs.iter().find(|(name, _)| is_named(ty, name)) {
            Some((_, attribute)) => format!("give it a name: `{attribute}`"),
            None => format!(
                "Flow cannot fill `{field}`; mark it `#[state(\"name\")]`, `#[parameter]` or `#[resource(\"id\")]`, or make it an `Arc` of a component"
            ),
        };
        Err(Error::new(field.span(), message))
    }
}

impl State {
    /// Whether it is looked up by other columns than the computation's key.
    pub fn has_own_key(&self) -> bool {
        self.has_global_key || !self.key.is_empty()
    }

    fn parse(options: &mut Options, owner: Owner, example: &str) -> Result<Self> {
        let name = options.required_name(example)?;
        let was = if owner == Owner::Joined {
            None
        } else {
            options.value::<LitStr>("was", "\"old_name\"")?
        };
        for name in was.iter().chain([&name]) {
            Self::check_name(name, owner)?;
        }
        check_distinct(was.iter().chain([&name]), "name")?;

        let clock = options.choice(&["event_time", "current_time"])?;
        let ttl = match (options.value("ttl", "\"1h\"")?, clock) {
            (None, Some(clock)) => {
                let fix = format!(
                    "`{clock}` is the clock of a `ttl`; add `ttl = \"1h\"`, or take it out"
                );
                return Err(Error::new(clock.span(), fix));
            }
            (length, clock) => {
                let by_event_time = clock.is_some_and(|clock| clock == "event_time");
                length.map(|length| Ttl { length, by_event_time })
            }
        };

        Ok(Self {
            name,
            was,
            owner,
            ttl,
            is_collection: false,
            format: options.choice(&["protobuf", "raw"])?,
            has_global_key: options.empty_list("key"),
            key: options.list("key", "[\"column\"]")?,
        })
    }

    pub fn into_collection(self, ty: &Type) -> Result<Self> {
        match (self.owner, &self.format) {
            (Owner::Internal, None) => Ok(Self { is_collection: true, ..self }),
            (Owner::Internal, Some(format)) => Err(Error::new(
                format.span(),
                "a collection is stored through serde; take this out",
            )),
            _ => Err(Error::new_spanned(
                ty,
                "a collection is internal; mark it `#[state(\"name\")]`",
            )),
        }
    }

    fn check_name(name: &LitStr, owner: Owner) -> Result<()> {
        let text = name.value();
        let problem = match owner {
            Owner::Internal if text.starts_with('/') => Some(
                "a name that starts with `/` is a table's; use `#[external_state]`, or drop the slash",
            ),
            Owner::Internal => text.is_empty().then_some("a state's name cannot be empty"),
            _ => (!text.starts_with('/') || text.ends_with('/') || text.contains("//"))
                .then_some("a table's name starts with `/`, and has no `/` at its end and no `//`"),
        };
        problem.map_or(Ok(()), |problem| Err(Error::new(name.span(), problem)))
    }
}
