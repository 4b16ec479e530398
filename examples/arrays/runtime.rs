//! The heap, and the functions that compiled code calls. No object is freed until the run is over.

use crate::layout::MAX_LENGTH;
use crate::syntax::Type;
use std::{ptr, slice};

/// The address of an object, or null.
pub type Reference = *mut i64;

/// An argument of a program, as Rust sees it.
#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Null,
    Array(Vec<i64>),
    Rows(Vec<Object>),
    List(Vec<i64>),
}

/// Which kind of check has failed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(i64)]
pub enum Reason {
    Null,
    Bounds,
    Overflow,
    DivisionByZero,
    BadLength,
}

/// Where compiled code has given up. A real engine would go on from here in its interpreter.
#[derive(Clone, Debug, PartialEq)]
pub struct Deopt {
    pub reason: Reason,
    pub line: i64,
    /// The integer variables, in the order of their first assignments.
    pub locals: Vec<i64>,
}

#[derive(Default)]
pub struct Runtime {
    objects: Vec<Vec<i64>>,
    pub deopt: Option<Deopt>,
}

/// `length` is at least 0 and at most [`MAX_LENGTH`].
pub extern "C" fn new_array(runtime: &mut Runtime, length: i64) -> Reference {
    runtime.array(&[], length as usize)
}

/// # Safety
///
/// `list` is a list of this runtime.
pub unsafe extern "C" fn push(runtime: &mut Runtime, list: Reference, value: i64) {
    // SAFETY: a list has two words, of which the second is an array with room for `size` elements.
    unsafe {
        let (size, mut data) = (*list as usize, reference(*list.add(1)));
        if size == elements(data).len() {
            data = runtime.array(elements(data), 2 * size + 4);
            *list.add(1) = word(data);
        }
        *data.add(1 + size) = value;
        *list += 1;
    }
}

/// Gives what the compiled function is to return.
///
/// # Safety
///
/// `locals` points to `count` words.
pub unsafe extern "C" fn deoptimize(
    runtime: &mut Runtime,
    reason: Reason,
    line: i64,
    locals: *const i64,
    count: usize,
) -> i64 {
    // SAFETY: the caller says so.
    let locals = unsafe { slice::from_raw_parts(locals, count) }.to_vec();
    runtime.deopt = Some(Deopt {
        reason,
        line,
        locals,
    });
    0
}

impl Runtime {
    /// Copies an object into the heap. It must be null, or of the type `ty`.
    pub fn import(&mut self, object: &Object, ty: Type) -> Reference {
        match (object, ty) {
            (Object::Null, _) => ptr::null_mut(),
            (Object::Array(elements), Type::Array) => self.array(elements, elements.len()),
            (Object::Rows(rows), Type::Rows) => {
                let rows =
                    Vec::from_iter(rows.iter().map(|row| word(self.import(row, Type::Array))));
                self.array(&rows, rows.len())
            }
            (Object::List(elements), Type::List) => {
                let data = self.array(elements, elements.len());
                self.allocate(vec![elements.len() as i64, word(data)])
            }
            _ => panic!("{object:?} is not {ty}"),
        }
    }

    /// Copies an object out of the heap.
    ///
    /// # Safety
    ///
    /// `object` is null, or an object of this runtime of the type `ty`.
    pub unsafe fn export(&self, object: Reference, ty: Type) -> Object {
        // SAFETY: each type is read as it is laid out.
        unsafe {
            match ty {
                _ if object.is_null() => Object::Null,
                Type::Array => Object::Array(elements(object).to_vec()),
                Type::Rows => {
                    let rows = elements(object).iter();
                    Object::Rows(
                        rows.map(|&row| self.export(reference(row), Type::Array))
                            .collect(),
                    )
                }
                Type::List => {
                    Object::List(elements(reference(*object.add(1)))[..*object as usize].to_vec())
                }
                Type::Int => unreachable!("an integer is no object"),
            }
        }
    }

    /// An array that starts with `first`, and goes on with zeros.
    fn array(&mut self, first: &[i64], length: usize) -> Reference {
        // The hints promise this.
        assert!(length <= MAX_LENGTH as usize, "an array is too long");
        let mut words = [&[length as i64], first].concat();
        words.resize(1 + length, 0);
        self.allocate(words)
    }

    fn allocate(&mut self, words: Vec<i64>) -> Reference {
        self.objects.push_mut(words).as_mut_ptr()
    }
}

fn word(object: Reference) -> i64 {
    object.expose_provenance() as i64
}

fn reference(word: i64) -> Reference {
    ptr::with_exposed_provenance_mut(word as usize)
}

/// # Safety
///
/// `array` is an array, which is not written while the slice is in use.
unsafe fn elements<'a>(array: Reference) -> &'a [i64] {
    // SAFETY: its first word is the number of those that follow.
    unsafe { slice::from_raw_parts(array.add(1), *array as usize) }
}
