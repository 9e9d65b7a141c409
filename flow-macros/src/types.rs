//! Looking at types by their spelling, which is all that a macro has.

use syn::visit_mut::VisitMut;
use syn::{GenericArgument, Lifetime, PathArguments, PathSegment, Type};

fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match ty {
        Type::Path(path) => path.path.segments.last(),
        Type::Group(group) => last_segment(&group.elem),
        _ => None,
    }
}

/// Whether the type is `name`, with any path before it and any arguments after.
pub fn is_named(ty: &Type, name: &str) -> bool {
    last_segment(ty).is_some_and(|segment| segment.ident == name)
}

/// The `T` of `name<T>`.
pub fn inside<'t>(ty: &'t Type, name: &str) -> Option<&'t Type> {
    match &last_segment(ty).filter(|segment| segment.ident == name)?.arguments {
        PathArguments::AngleBracketed(arguments) => match arguments.args.first()? {
            GenericArgument::Type(inner) => Some(inner),
            _ => None,
        },
        _ => None,
    }
}

/// The `K` and `V` of `Name<'_, K, V>`.
pub fn type_arguments(ty: &Type) -> Vec<&Type> {
    let Some(PathArguments::AngleBracketed(all)) = last_segment(ty).map(|last| &last.arguments)
    else {
        return Vec::new();
    };
    let types = all.args.iter().filter_map(|argument| match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    });
    types.collect()
}

/// The `T` of `&mut T` if `mutable`, or else of `&T`.
pub fn behind(ty: &Type, mutable: bool) -> Option<&Type> {
    match ty {
        Type::Reference(reference) if reference.mutability.is_some() == mutable => {
            Some(&reference.elem)
        }
        Type::Group(group) => behind(&group.elem, mutable),
        _ => None,
    }
}

/// The type with every lifetime in it replaced.
pub fn with_lifetime(ty: &Type, name: &str) -> Type {
    struct Replace<'n>(&'n str);

    impl VisitMut for Replace<'_> {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            *lifetime = Lifetime::new(self.0, lifetime.span());
        }
    }

    let mut ty = ty.clone();
    Replace(name).visit_type_mut(&mut ty);
    ty
}
