//! `proconsul convert`.

use std::{
    env,
    ffi::OsString,
    io::{self, Write, stderr},
    path::PathBuf,
};

use clap::builder::BoolishValueParser;

use super::output::{Error, print};
use crate::convert::{self, Batch, Diagnostic, Files, Variables, Warning};

pub const EXAMPLES: &str = "\
Examples:
  nomad job inspect web | proconsul convert - > web-consul.yaml
  proconsul convert --var-file prod.vars --var 'tags=[\"a\", \"b\"]' web.nomad.hcl
  proconsul convert --strict jobs/ | kubectl apply -f -

Comments in the output say what each pod template needs. Whatever is dropped or changes its meaning
is a warning on standard error. As in Nomad, NOMAD_VAR_name sets the variable name.";

#[derive(clap::Args)]
pub struct Args {
    /// Jobs in HCL2 or in Nomad's JSON, folders of them, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Set a variable of the jobs. May be repeated
    #[arg(long = "var", env = unless_empty("PROCONSUL_VAR"), hide_env_values = true)]
    #[arg(value_name = "NAME=VALUE", value_parser = variable)]
    variables: Vec<(String, String)>,

    /// Set variables from a file in HCL or JSON. May be repeated
    #[arg(long = "var-file", env = unless_empty("PROCONSUL_VAR_FILE"), value_name = "FILE")]
    var_files: Vec<PathBuf>,

    /// Fail, and print no resources, if a file fails or a setting is lost
    #[arg(long, env = unless_empty("PROCONSUL_STRICT"), value_parser = BoolishValueParser::new())]
    strict: bool,
}

/// An empty variable counts as unset, as a CI system leaves an input that nobody filled in.
fn unless_empty(variable: &'static str) -> Option<&'static str> {
    env::var_os(variable).is_none_or(|value| !value.is_empty()).then_some(variable)
}

/// How the files of a run have fared.
#[derive(Default)]
struct Tally {
    whole: usize,
    with_losses: usize,
    failed: usize,
}

pub fn run(args: Args) -> Result<(), Error> {
    let variables = variables(args.variables, &args.var_files)?;
    let (mut batch, mut tally) = (Batch::new(&variables), Tally::default());
    let is_one_file = matches!(args.files.as_slice(), [only] if !only.is_dir());
    let mut manifests = String::new();
    let files = Files::find(&args.files, &args.var_files);
    report(&files.passed_over)?;
    for file in files.jobs {
        match batch.convert(file) {
            Ok(conversion) => {
                let has_loss = report(&conversion.warnings)?;
                *(if has_loss { &mut tally.with_losses } else { &mut tally.whole }) += 1;
                manifests += &conversion.manifests;
            }
            Err(error) if is_one_file => return Err(error.into()),
            Err(error) => {
                writeln!(stderr(), "error: {error}")?;
                tally.failed += 1;
            }
        }
    }
    let has_loss = report(&batch.finish()?)? || tally.with_losses > 0;
    if !is_one_file {
        let Tally { whole, with_losses, failed } = tally;
        let all = whole + with_losses + failed;
        writeln!(
            stderr(),
            "summary: {} of {all} files converted, {with_losses} with a loss; {failed} failed",
            all - failed
        )?;
    }
    if args.strict && (has_loss || tally.failed > 0) {
        return Err(
            "--strict allows no loss and no error; change the job, or leave out --strict".into()
        );
    }
    print(manifests.as_bytes())?;
    if tally.failed > 0 {
        return Err("the output lacks the files that failed; their errors are above".into());
    }
    Ok(())
}

/// Lets `convert` take `-var` and `-var-file` with one dash, as Nomad writes them.
pub fn with_nomad_flags(mut arguments: Vec<OsString>) -> Vec<OsString> {
    if arguments.get(1).is_some_and(|command| command == "convert") {
        for argument in arguments.iter_mut().take_while(|it| *it != "--") {
            let text = argument.to_str().unwrap_or_default();
            if matches!(text.split('=').next(), Some("-var" | "-var-file")) {
                *argument = format!("-{text}").into();
            }
        }
    }
    arguments
}

fn variables(flags: Vec<(String, String)>, files: &[PathBuf]) -> Result<Variables, Diagnostic> {
    let text = |it: OsString| it.to_string_lossy().into_owned();
    let mut variables =
        Variables::from_environment(env::vars_os().map(|(name, it)| (text(name), text(it))));
    for file in files {
        convert::read_var_file(&convert::open(file)?, &mut variables)?;
    }
    for (name, value) in flags {
        variables.set_by_flag(name, value);
    }
    Ok(variables)
}

/// Prints warnings, and says whether any is of a loss.
fn report(warnings: &[Warning]) -> io::Result<bool> {
    for warning in warnings {
        writeln!(stderr(), "warning: {warning}")?;
    }
    Ok(warnings.iter().any(Warning::is_loss))
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into()))
        .ok_or("write NAME=VALUE, such as env=prod")
}
