//! Functions of real numbers that the IR has no op for.

use std::f32::consts::{FRAC_PI_2, LN_2, PI};

use qairn_ir::{Binary, Unary};

use super::{Result, Value};

impl Value {
    /// `max(x, 0)`, for any element type.
    pub fn relu(&self) -> Result<Value> {
        if self.ty().is_real() { self.unary(Unary::RELU) } else { self.max(0) }
    }

    /// `x` where it is positive, else `slope * x`.
    pub fn leaky_relu(&self, slope: f32) -> Result<Value> {
        self.binary(Binary::Prelu, slope)
    }

    /// `x` where it is over `threshold`, else 0.
    pub fn thresholded_relu(&self, threshold: f32) -> Result<Value> {
        self.keep_where(&self.greater(threshold)?, 0.0)
    }

    /// `x * sigmoid(alpha * x)`.
    pub fn swish(&self, alpha: f32) -> Result<Value> {
        self.mul(self.scale(alpha)?.sigmoid()?)
    }

    /// `x * tanh(softplus(x))`.
    pub fn mish(&self) -> Result<Value> {
        self.mul(self.unary(Unary::Softplus)?.tanh()?)
    }

    /// `x / (1 + |x|)`.
    pub fn softsign(&self) -> Result<Value> {
        self.div(self.abs()?.add(1.0)?)
    }

    /// The form of GELU that is written with `tanh`.
    pub fn gelu_tanh(&self) -> Result<Value> {
        // 0.5 * (1 + tanh(u)) is sigmoid(2u), which doesn't cancel where u is negative.
        let slope = 2.0 * std::f32::consts::FRAC_2_PI.sqrt();
        self.mul(self.square()?.mul(0.044715 * slope)?.add(slope)?.mul(self)?.sigmoid()?)
    }

    /// `log(1 + x)`, accurate near zero.
    pub fn log1p(&self) -> Result<Value> {
        // Kahan's method: the ratio makes up for the rounding of the sum.
        let sum = self.add(1.0)?;
        let corrected = sum.log()?.mul(self.div(sum.sub(1.0)?)?)?;
        corrected.replace_where(&sum.equal(1.0)?.or(self.equal(f32::INFINITY)?)?, self)
    }

    /// `exp(x) - 1`, accurate near zero.
    pub fn expm1(&self) -> Result<Value> {
        let series = |sum: Value, term| sum.mul(self)?.div(term)?.add(1.0);
        let small = [4.0, 3.0, 2.0].into_iter().try_fold(self.div(5.0)?.add(1.0)?, series)?;
        small.mul(self)?.keep_where(&self.abs()?.less(0.1)?, self.exp()?.sub(1.0)?)
    }

    /// The tangent.
    pub fn tan(&self) -> Result<Value> {
        self.unary(Unary::Sin)?.div(self.unary(Unary::Cos)?)
    }

    /// The inverse cosine.
    pub fn acos(&self) -> Result<Value> {
        // Near 1, the difference from a right angle would cancel.
        let near_one = self.neg()?.add(1.0)?.mul(0.5)?.sqrt()?.unary(Unary::Asin)?.mul(2.0)?;
        let elsewhere = self.unary(Unary::Asin)?.neg()?.add(FRAC_PI_2)?;
        near_one.keep_where(&self.greater(0.5)?, elsewhere)
    }

    /// The angle of the point `(x, self)`.
    pub fn atan2(&self, x: &Value) -> Result<Value> {
        // The reciprocal shows the sign of a zero.
        let is_negative = |v: &Value| v.less(0.0)?.or(v.unary(Unary::Reciprocal)?.less(0.0)?);
        let half_turn = self.builder().real(PI).replace_where(&is_negative(self)?, -PI)?;
        let within = self.div(x)?.replace_where(&self.equal(0.0)?, self)?.unary(Unary::Atan)?;
        within.add(half_turn.keep_where(&is_negative(x)?, 0.0)?)
    }

    /// The hyperbolic cosine.
    pub fn cosh(&self) -> Result<Value> {
        self.sub(LN_2)?.exp()?.add(self.neg()?.sub(LN_2)?.exp()?)
    }

    /// The hyperbolic sine.
    pub fn sinh(&self) -> Result<Value> {
        self.tanh()?.mul(self.cosh()?)
    }

    /// The inverse hyperbolic sine.
    pub fn asinh(&self) -> Result<Value> {
        let size = self.abs()?;
        let excess = size.square()?.div(size.square()?.add(1.0)?.sqrt()?.add(1.0)?)?;
        size.or_log_of_double(&size.add(excess)?.log1p()?)?.mul(self.unary(Unary::Sign)?)
    }

    /// The inverse hyperbolic cosine.
    pub fn acosh(&self) -> Result<Value> {
        let excess = self.sub(1.0)?;
        self.or_log_of_double(&excess.add(excess.sqrt()?.mul(self.add(1.0)?.sqrt()?)?)?.log1p()?)
    }

    /// The inverse hyperbolic tangent.
    pub fn atanh(&self) -> Result<Value> {
        self.log1p()?.sub(self.neg()?.log1p()?)?.mul(0.5)
    }

    /// `usual`, or `log(2x)` where `x` is so large that its square could overflow.
    fn or_log_of_double(&self, usual: &Value) -> Result<Value> {
        usual.replace_where(&self.greater(1e9)?, self.log()?.add(LN_2)?)
    }
}
