//! Several vectors that go through a long formula side by side.
//!
//! A polynomial is one chain of dependent instructions. The processor's queue fills with those that
//! wait, so it overlaps few of them by itself: four registers at once are about twice as quick.

use super::{Lanes, lanewise, operators};

#[derive(Clone, Copy)]
pub struct Interleaved<V>(pub [V; 2]);

macro_rules! parts {
    ($op:expr, $($vector:expr),*) => {
        Interleaved([$op($($vector.0[0]),*), $op($($vector.0[1]),*)])
    };
}

operators!(<V: Lanes> Interleaved<V>, parts, V::add, V::sub, V::mul, V::div);

impl<V: Lanes> Lanes for Interleaved<V> {
    #[inline(always)]
    fn filled_int(self, value: i32) -> Self {
        Self([self.0[0].filled_int(value); 2])
    }

    lanewise! { parts:
        mul_add(factor, addend) => V::mul_add;
        min(other) => V::min;
        max(other) => V::max;
        sqrt() => V::sqrt;
        round() => V::round;
        if_less(other, then, otherwise) => V::if_less;
        int_to_float() => V::int_to_float;
        round_to_int() => V::round_to_int;
        add_int(other) => V::add_int;
        sub_int(other) => V::sub_int;
        mul_int(other) => V::mul_int;
        and(other) => V::and;
        xor(other) => V::xor;
    }

    #[inline(always)]
    fn shift_left(self, bits: i32) -> Self {
        parts!(V::shift_left, self, Interleaved([bits; 2]))
    }

    #[inline(always)]
    fn shift_right(self, bits: i32) -> Self {
        parts!(V::shift_right, self, Interleaved([bits; 2]))
    }
}

/// Replaces each `$x` of the vectors `$values` by `$formula`, which is built both for one vector
/// and for as many as the registers of the token's type `$simd` allow.
macro_rules! map_interleaved {
    ($simd:ty, $values:expr, |$x:ident| $formula:expr) => {{
        use $crate::simd::{Interleaved, Simd};
        let mut rest: &mut [<$simd as Simd>::V] = $values;
        if const { <$simd>::WIDEST_TILE == 4 } {
            let quads;
            (quads, rest) = rest.as_chunks_mut();
            for [a, b, c, d] in quads {
                let $x = Interleaved([Interleaved([*a, *b]), Interleaved([*c, *d])]);
                Interleaved([Interleaved([*a, *b]), Interleaved([*c, *d])]) = $formula;
            }
        } else if const { <$simd>::FLOAT_SUMS >= 6 } {
            let pairs;
            (pairs, rest) = rest.as_chunks_mut();
            for pair in pairs {
                let $x = Interleaved(*pair);
                *pair = $formula.0;
            }
        }
        for value in rest {
            let $x = *value;
            *value = $formula;
        }
    }};
}
pub(crate) use map_interleaved;
