//! Reads a file of `--var-file`, which gives values to variables in HCL or in JSON.

use hcl_edit::{
    expr::Expression,
    structure::{Body, Structure},
};
use serde_json::{Map, Value};

use super::{
    eval::Scope,
    inputs::Inputs,
    parse::parse,
    span::start,
    variables::{Origin, Variables},
};
use crate::convert::{
    source::{At, Diagnostic, Result, Source},
    value::{parse_json, typed},
    work::WorkLimit,
};

pub fn read_var_file(file: &Source, variables: &mut Variables) -> Result<(), Diagnostic> {
    let values = if file.is_json() { of_json(file.text()) } else { of_hcl(file.text()) };
    for (name, value) in values.map_err(|error| file.locate(&error))? {
        variables.give(name, Origin::File(file.name().into()), value);
    }
    Ok(())
}

fn of_json(text: &str) -> Result<Map<String, Value>> {
    let mut values: Map<_, _> = typed(At(0), "the file", &parse_json(text)?)?.value;
    // This is how HCL's JSON writes a comment.
    values.remove("//");
    Ok(values)
}

fn of_hcl(text: &str) -> Result<Map<String, Value>> {
    let (body, variables, work) = (Body::new(), Variables::default(), WorkLimit::default());
    let no_inputs = Inputs::new(&body, &variables, &work)?;
    let assignment = |structure: &Structure| match structure {
        Structure::Block(block) => {
            Err(start(block).says("a variable file has no blocks; write NAME = VALUE"))
        }
        Structure::Attribute(field) => match &field.value {
            // The evaluator would take a bare word for a runtime variable.
            Expression::Variable(_) | Expression::Traversal(_) => {
                Err(start(field).says(format!("{}: put this text in quotes", field.key.as_str())))
            }
            value => Ok((field.key.as_str().into(), Scope::new(&no_inputs).evaluate(value)?)),
        },
    };
    parse(text)?.iter().map(assignment).collect()
}
