//! MiniJinja templates in which a value cannot inject YAML, whatever it contains.

mod cluster;
mod filters;
mod placeholders;

use std::sync::Arc;

use davit_sdk::Bundle;
use davit_sdk::prelude::*;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Serde, ValueKind};
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior};

use self::cluster::Cluster;
use self::filters::to_json;
use self::placeholders::Placeholders;
use crate::errors::bundle_error;
use crate::layout::{self, Layout};
use crate::objects::to_object;

/// The templates of one version, named by their paths within its folder.
pub(crate) struct Templates {
    environment: Environment<'static>,
    folder: String,
    placeholders: Placeholders,
}

/// What a template can refer to.
pub(crate) struct Variables<'a> {
    cx: Context<'a>,
    cluster: Arc<Cluster>,
    all: minijinja::Value,
}

impl<'a> Variables<'a> {
    pub(crate) fn new(cx: &Context<'a>, values: &Value, generated: &[String]) -> Result<Self> {
        if placeholders::has_marks(&values.to_string()) {
            return Err(Error::new(
                "InvalidValues",
                "a value holds the Unicode noncharacter U+FDD0; remove it",
            ));
        }
        let cluster = Arc::<Cluster>::default();
        let generated = Value::from_iter(generated.iter().map(|key| (key, cx.password(key))));
        let all = minijinja::Value::from_pairs([
            ("values", minijinja::Value::from(Serde(values))),
            ("name", cx.instance_name().into()),
            ("namespace", cx.target_namespace().into()),
            ("version", cx.version().into()),
            ("generated", Serde(generated).into()),
            ("cluster", minijinja::Value::from_dyn_object(Arc::clone(&cluster))),
        ]);
        Ok(Self { cx: *cx, cluster, all })
    }

    fn fill_in(&self, template: &minijinja::Template) -> Result<String, minijinja::Error> {
        loop {
            let output = template.render(self.all.clone());
            if !self.cluster.read_missed(&self.cx) {
                return output;
            }
        }
    }
}

impl Templates {
    /// Fails on a syntax error.
    pub(crate) fn read(bundle: &Bundle, layout: &Layout, version: &str) -> Result<Self> {
        let placeholders = Placeholders::default();
        let mut templates =
            Self { environment: environment(&placeholders), folder: format!("{version}/"), placeholders };
        for path in layout.files(version).filter(|path| layout::is_template(path)) {
            let (name, text) = (templates.name(path).to_owned(), bundle.text(path)?);
            let source = text.trim_start_matches('\u{feff}').to_owned();
            templates
                .environment
                .add_template_owned(name, source)
                .map_err(|error| templates.template_error(path, &error))?;
        }
        Ok(templates)
    }

    pub(crate) fn objects(&self, path: &str, variables: &Variables) -> Result<Vec<Object>> {
        let template = self.environment.get_template(self.name(path));
        let yaml = template
            .and_then(|template| variables.fill_in(&template))
            .map_err(|error| self.template_error(path, &error))?;
        let manifests = davit_yaml::manifests_with_lines(yaml.as_bytes())
            .map_err(|error| bundle_error(path, None, format!("in its output, {error}")))?;
        let object = |(line, manifest)| {
            self.placeholders
                .fill(manifest)
                .map_err(|error| error.detail().unwrap_or_default().to_owned())
                .and_then(to_object)
                .map_err(|why| bundle_error(path, None, format!("in its output, line {line}: {why}")))
        };
        manifests.into_iter().map(object).collect()
    }

    fn name<'a>(&self, path: &'a str) -> &'a str {
        path.strip_prefix(&self.folder).unwrap_or(path)
    }

    /// Where one template includes another, the error names the innermost.
    fn template_error(&self, path: &str, error: &minijinja::Error) -> Error {
        if let Some(inner) = std::error::Error::source(error).and_then(|source| source.downcast_ref()) {
            return self.template_error(path, inner);
        }
        let path = error.name().map_or_else(|| path.into(), |name| format!("{}{name}", self.folder));
        let mut message = error
            .detail()
            .map_or_else(|| error.kind().to_string(), |detail| format!("{}: {detail}", error.kind()));
        if error.kind() == ErrorKind::UndefinedError {
            message += "; set it, or give it a default under `values` in plugin.yaml";
        }
        bundle_error(&path, error.line(), message)
    }
}

fn environment(placeholders: &Placeholders) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_debug(true);
    // The template may end in a block scalar, whose last newline is part of its value.
    environment.set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().unwrap_or_default());
    // With auto-escaping on, a macro's output is marked as safe, so the formatter writes it as YAML and not
    // as a placeholder.
    environment.set_auto_escape_callback(|_| AutoEscape::Json);

    let shared = placeholders.clone();
    environment.set_formatter(move |output, _, value| {
        let text = match value.kind() {
            ValueKind::Undefined => String::new(),
            _ if value.is_safe() => value.to_string(),
            ValueKind::Bool | ValueKind::Number => to_json(value)?.to_string(),
            _ => shared.insert(to_json(value)?)?,
        };
        Ok(output.write_str(&text)?)
    });

    filters::add(&mut environment, placeholders);
    environment.add_function("fail", |message: String| {
        Err::<String, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    environment
}
