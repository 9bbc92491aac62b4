//! Floating-point numbers of 8 bits. They are only stored, and reach every other dtype through `f32`.

/// What a format does with its greatest codes.
#[derive(Clone, Copy)]
enum Ends {
    /// IEEE 754's infinities and NaNs.
    Infinite,
    /// The greatest code is NaN, and what is too large saturates below it.
    Saturating,
    /// The code of negative zero is NaN, and so is what is too large.
    UnsignedZero,
    /// No sign, fraction or zero: each code but the greatest, which is NaN, is a power of two.
    Powers,
}

#[derive(Clone, Copy)]
struct Format {
    fraction: u32,
    bias: u32,
    ends: Ends,
}

const SIGN: u8 = 0x80;

const fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((127 + exponent) as u32) << 23)
}

impl Format {
    const fn decode(self, code: u8) -> f32 {
        let magnitude = (code & !SIGN) as u32;
        let value = match (self.ends, code, magnitude) {
            (Ends::Powers, 0, _) => return f32::MIN_POSITIVE / 2.0,
            (Ends::Powers, u8::MAX, _) | (Ends::UnsignedZero, SIGN, _) => return f32::NAN,
            (Ends::Powers, ..) => return power_of_two(code as i32 - 127),
            (Ends::Infinite, _, 0x7c) => f32::INFINITY,
            (Ends::Infinite, _, 0x7d..) | (Ends::Saturating, _, 0x7f) => f32::NAN,
            _ if magnitude >> self.fraction == 0 => magnitude as f32 * power_of_two(self.least_exponent()),
            _ => f32::from_bits((magnitude << (23 - self.fraction)) + ((127 - self.bias) << 23)),
        };
        if code & SIGN == 0 { value } else { -value }
    }

    /// That of the least subnormal number.
    const fn least_exponent(self) -> i32 {
        1 - (self.bias + self.fraction) as i32
    }

    const fn values(self) -> [f32; 256] {
        let (mut values, mut code) = ([0.0; 256], 0);
        while code < values.len() {
            values[code] = self.decode(code as u8);
            code += 1;
        }
        values
    }

    /// Rounds to the nearest, and ties to an even code; powers of two round their ties up.
    #[inline(always)]
    fn encode(self, x: f32) -> u8 {
        let (bits, sign, dropped) = (x.abs().to_bits(), (x.to_bits() >> 24) as u8 & SIGN, 23 - self.fraction);
        let half = 1 << (dropped - 1);
        let code = if matches!(self.ends, Ends::Powers) {
            // The least power is itself a subnormal `f32`, with the bits of a tie.
            (bits + half - u32::from(bits == half)) >> dropped
        } else if bits < (128 - self.bias) << 23 {
            // The sum's last place is the format's, so the addition rounds.
            let offset = power_of_two(23 + self.least_exponent());
            (x.abs() + offset).to_bits() - offset.to_bits()
        } else {
            (bits - ((127 - self.bias) << 23) + half - 1 + ((bits >> dropped) & 1)) >> dropped
        };
        match self.ends {
            Ends::Powers => code.min(0xff) as u8,
            Ends::UnsignedZero if code > 0x7f => SIGN,
            Ends::UnsignedZero if code == 0 => 0,
            Ends::UnsignedZero => sign | code as u8,
            _ if x.is_nan() => sign | 0x7f,
            Ends::Infinite => sign | code.min(0x7c) as u8,
            Ends::Saturating => sign | code.min(0x7e) as u8,
        }
    }
}

macro_rules! formats {
    ($($type:ident: $fraction:literal, $bias:literal, $ends:ident;)+) => {$(
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $type(u8);

        impl $type {
            const FORMAT: Format = Format { fraction: $fraction, bias: $bias, ends: Ends::$ends };

            #[inline]
            pub fn from_f32(x: f32) -> Self {
                Self(Self::FORMAT.encode(x))
            }

            #[inline]
            pub fn to_f32(self) -> f32 {
                static VALUES: [f32; 256] = $type::FORMAT.values();
                VALUES[usize::from(self.0)]
            }
        }

        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }
    )+};
}

formats! {
    E4M3Fn: 3, 7, Saturating;
    E4M3Fnuz: 3, 8, UnsignedZero;
    E5M2: 2, 15, Infinite;
    E5M2Fnuz: 2, 16, UnsignedZero;
    E8M0Fnu: 0, 127, Powers;
}
