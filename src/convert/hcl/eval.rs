//! Evaluates HCL expressions, such as references, operators, function calls and `for` loops.

use std::rc::Rc;

use hcl_edit::{
    Decorated, Ident,
    expr::{
        BinaryOp, BinaryOperator, Conditional, Expression, ForExpr, FuncCall, ObjectKey,
        TraversalOperator, UnaryOperator,
    },
};
use serde_json::{Map, Value};

use super::{failure::Failure, functions, inputs::Inputs, span::start};
use crate::convert::{
    source::{At, Result},
    value::{FromValue, cast, number},
};

type Steps<'e> = &'e [Decorated<TraversalOperator>];

/// The names that an expression can see: the file's inputs, and the iterators around it.
#[derive(Clone)]
pub struct Scope<'a> {
    pub inputs: &'a Inputs<'a>,
    iterators: Vec<Rc<(String, Value)>>,
}

impl<'a> Scope<'a> {
    pub fn new(inputs: &'a Inputs<'a>) -> Self {
        Self { inputs, iterators: Vec::new() }
    }

    pub fn with(mut self, name: &str, value: Value) -> Self {
        self.iterators.push(Rc::new((name.into(), value)));
        self
    }

    pub fn evaluate(&self, expression: &Expression) -> Result<Value, Failure> {
        self.inputs.bounded(start(expression), || self.compute(expression))
    }

    pub fn evaluate_as<T: FromValue>(&self, expression: &Expression) -> Result<T, Failure> {
        Ok(cast(&self.evaluate(expression)?).map_err(|why| start(expression).says(why))?)
    }

    /// The keys and values of a collection. A map's are in the order of its keys.
    pub fn entries(&self, collection: &Expression) -> Result<Vec<(Value, Value)>, Failure> {
        let is_set = collection.as_traversal().is_some_and(|path| {
            let root = path.expr.as_variable().map_or("", Ident::as_str);
            self.path(root, &path.operators).is_ok_and(|path| self.inputs.is_set(&path))
        });
        Ok(match self.evaluate(collection)? {
            Value::Array(items) if is_set => items.into_iter().map(|it| (it.clone(), it)).collect(),
            Value::Array(items) => (0..).map(Value::from).zip(items).collect(),
            Value::Object(map) => map.into_iter().map(|(key, it)| (key.into(), it)).collect(),
            _ => {
                return Err(start(collection)
                    .says("expected a list or a map to go through")
                    .into());
            }
        })
    }

    /// The scope of each turn of `for KEY, VALUE in COLLECTION`.
    pub fn turns(
        &self,
        key_name: Option<&Ident>,
        value_name: &Ident,
        collection: &Expression,
    ) -> Result<Vec<Self>, Failure> {
        let turn = |(key, value)| {
            let scope = self.clone().with(value_name, value);
            match key_name {
                Some(name) => scope.with(name, key),
                None => scope,
            }
        };
        Ok(self.entries(collection)?.into_iter().map(turn).collect())
    }

    pub fn key(&self, key: &ObjectKey) -> Result<String, Failure> {
        match key {
            ObjectKey::Ident(name) => Ok(name.as_str().into()),
            ObjectKey::Expression(expression) => self.evaluate_as(expression),
        }
    }

    fn compute(&self, expression: &Expression) -> Result<Value, Failure> {
        let at = start(expression);
        let finite = |result| Ok(number(result).map_err(|why| at.says(why))?);
        match expression {
            Expression::Null(_) => Ok(Value::Null),
            Expression::Bool(value) => Ok((**value).into()),
            Expression::Number(value) => match value.as_u64() {
                Some(exact) => Ok(exact.into()),
                None => finite(value.as_f64().unwrap_or(f64::NAN)),
            },
            Expression::String(text) => Ok(text.as_str().into()),
            Expression::StringTemplate(template) => self.template(template, 0),
            Expression::HeredocTemplate(heredoc) => {
                self.template(&heredoc.template, heredoc.indent().unwrap_or(0))
            }
            Expression::Parenthesis(group) => self.evaluate(group.inner()),
            Expression::Array(items) => items.iter().map(|item| self.evaluate(item)).collect(),
            Expression::Object(fields) => (fields.iter())
                .map(|(key, value)| Ok((self.key(key)?, self.evaluate(value.expr())?)))
                .collect(),
            Expression::Variable(name) => self.look_up(at, name, &[]),
            Expression::Traversal(path) => match path.expr.as_variable() {
                Some(name) => self.look_up(at, name, &path.operators),
                None => self.follow(at, &self.evaluate(&path.expr)?, &path.operators),
            },
            Expression::Conditional(choice) => self.decide(choice),
            Expression::UnaryOp(operation) => match *operation.operator {
                UnaryOperator::Not => Ok((!self.evaluate_as::<bool>(&operation.expr)?).into()),
                UnaryOperator::Neg => finite(-self.evaluate_as::<f64>(&operation.expr)?),
            },
            Expression::BinaryOp(operation) => self.operate(at, operation),
            Expression::FuncCall(call) => self.call(at, call),
            Expression::ForExpr(comprehension) => self.comprehend(comprehension),
        }
    }

    /// A number or a bool becomes a string if the other result is one. Collections stay as they are.
    fn decide(&self, choice: &Conditional) -> Result<Value, Failure> {
        let (yes, no) = (&choice.true_expr, &choice.false_expr);
        let (chosen, other) =
            if self.evaluate_as(&choice.cond_expr)? { (yes, no) } else { (no, yes) };
        let value = self.evaluate(chosen)?;
        let becomes_text = (value.is_number() || value.is_boolean())
            && self.evaluate(other).is_ok_and(|other| other.is_string());
        Ok(if becomes_text { value.to_string().into() } else { value })
    }

    fn look_up(&self, at: At, name: &str, steps: Steps<'_>) -> Result<Value, Failure> {
        if let Some(iterator) = self.iterators.iter().rfind(|iterator| iterator.0 == name) {
            return self.follow(at, &iterator.1, steps);
        }
        match (name, steps.split_at_checked(1)) {
            ("var" | "local", Some((first, rest))) => {
                self.follow(at, self.inputs.get(&self.path(name, first)?, at)?, rest)
            }
            // Nomad leaves any other name for the client that runs the job.
            _ => Ok(format!("${{{}}}", self.path(name, steps)?).into()),
        }
    }

    /// Spells both `meta.rack` and `meta["rack"]` the first way.
    fn path(&self, root: &str, steps: Steps<'_>) -> Result<String, Failure> {
        steps.iter().try_fold(root.to_owned(), |path, step| {
            Ok(path + "." + self.selector(step)?.as_deref().unwrap_or("*"))
        })
    }

    /// The key or index that a step takes. A splat takes all.
    fn selector(&self, step: &TraversalOperator) -> Result<Option<String>, Failure> {
        Ok(match step {
            TraversalOperator::GetAttr(name) => Some(name.as_str().into()),
            TraversalOperator::LegacyIndex(index) => Some(index.value().to_string()),
            TraversalOperator::Index(index) => Some(self.evaluate_as(index)?),
            TraversalOperator::AttrSplat(_) | TraversalOperator::FullSplat(_) => None,
        })
    }

    fn follow(&self, at: At, mut value: &Value, mut steps: Steps<'_>) -> Result<Value, Failure> {
        while let Some(step) = steps.split_off_first() {
            let Some(key) = self.selector(step)? else {
                return self.inputs.bounded(at, || self.splat(at, value, step, steps));
            };
            let found = match value {
                Value::Array(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
                _ => value.get(&key),
            };
            value = found.ok_or_else(|| at.says(format!("this has no element {key:?}")))?;
        }
        Ok(value.clone())
    }

    /// `[*]` applies all later steps to each item. The older `.*` applies only those with a dot.
    fn splat(
        &self,
        at: At,
        value: &Value,
        splat: &TraversalOperator,
        later: Steps<'_>,
    ) -> Result<Value, Failure> {
        let applies = |step: &&Decorated<TraversalOperator>| {
            matches!(splat, TraversalOperator::FullSplat(_))
                || !matches!(step.value(), TraversalOperator::Index(_))
        };
        let (each, rest) = later.split_at(later.iter().take_while(applies).count());
        let items = match value {
            Value::Array(items) => items.as_slice(),
            Value::Null => &[],
            single => std::slice::from_ref(single),
        };
        let list =
            items.iter().map(|item| self.follow(at, item, each)).collect::<Result<_, _>>()?;
        self.follow(at, &list, rest)
    }

    fn operate(&self, at: At, operation: &BinaryOp) -> Result<Value, Failure> {
        use BinaryOperator as Op;
        let (left, right) = (self.evaluate(&operation.lhs_expr)?, &operation.rhs_expr);
        let right = self.evaluate(right)?;
        let logic = |rule: fn(bool, bool) -> bool| Ok(rule(cast(&left)?, cast(&right)?).into());
        let order = |rule: fn(f64, f64) -> bool| Ok(rule(cast(&left)?, cast(&right)?).into());
        let sum = |rule: fn(f64, f64) -> f64| number(rule(cast(&left)?, cast(&right)?));
        let result = match *operation.operator {
            Op::Eq => Ok((left == right).into()),
            Op::NotEq => Ok((left != right).into()),
            Op::And => logic(|a, b| a && b),
            Op::Or => logic(|a, b| a || b),
            Op::Less => order(|a, b| a < b),
            Op::LessEq => order(|a, b| a <= b),
            Op::Greater => order(|a, b| a > b),
            Op::GreaterEq => order(|a, b| a >= b),
            Op::Plus => sum(|a, b| a + b),
            Op::Minus => sum(|a, b| a - b),
            Op::Mul => sum(|a, b| a * b),
            Op::Div => sum(|a, b| a / b),
            Op::Mod => sum(|a, b| a % b),
        };
        Ok(result.map_err(|why| at.says(why))?)
    }

    fn call(&self, at: At, call: &FuncCall) -> Result<Value, Failure> {
        let name = call.name.name.as_str();
        let mut results = call.args.iter().map(|argument| self.evaluate(argument));
        let is_final = |result: &Result<_, _>| !matches!(result, Err(Failure::Invalid(_)));
        match name {
            "try" => results.find(is_final).ok_or(at.says("every argument of try() fails"))?,
            "can" => Ok(results.find(is_final).transpose()?.is_some().into()),
            _ => {
                let mut arguments = results.collect::<Result<Vec<_>, _>>()?;
                if let Some(last) = arguments.pop_if(|_| call.args.expand_final()) {
                    arguments.extend(cast::<Vec<Value>>(&last).map_err(|why| at.says(why))?);
                }
                functions::call(at, name, &arguments)
            }
        }
    }

    fn comprehend(&self, comprehension: &ForExpr) -> Result<Value, Failure> {
        let ForExpr { intro, key_expr, value_expr, grouping, cond, .. } = comprehension;
        let (mut list, mut map) = (Vec::new(), Map::new());
        for turn in
            self.turns(intro.key_var.as_deref(), &intro.value_var, &intro.collection_expr)?
        {
            if !cond.as_ref().map_or(Ok(true), |cond| turn.evaluate_as(&cond.expr))? {
                continue;
            }
            let value = turn.evaluate(value_expr)?;
            let Some(key_expr) = key_expr else {
                list.push(value);
                continue;
            };
            let key: String = turn.evaluate_as(key_expr)?;
            match map.get_mut(&key) {
                None => _ = map.insert(key, if *grouping { vec![value].into() } else { value }),
                Some(Value::Array(group)) if *grouping => group.push(value),
                Some(_) => {
                    let message = format!("the key {key:?} comes twice; group its values with ...");
                    return Err(start(key_expr).says(message).into());
                }
            }
        }
        Ok(if key_expr.is_some() { map.into() } else { list.into() })
    }
}
