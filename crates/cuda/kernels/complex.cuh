// Complex arithmetic.
#pragma once
#include "element.cuh"

#define COMPLEX template <class T> Complex<T>
// Its second operand takes no part in deduction, so that a literal converts.
#define PART decltype(T())

COMPLEX operator-(Complex<T> a) { return {-a.re, -a.im}; }
COMPLEX operator+(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
COMPLEX operator-(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }
COMPLEX operator*(Complex<T> a, Complex<T> b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
COMPLEX operator+(PART a, Complex<T> b) { return {a + b.re, b.im}; }
COMPLEX operator-(PART a, Complex<T> b) { return {a - b.re, 0 - b.im}; }
COMPLEX operator*(Complex<T> a, PART b) { return {a.re * b, a.im * b}; }
COMPLEX operator/(Complex<T> a, PART b) { return {a.re / b, a.im / b}; }

// Smith's division, which does not overflow on the way to a representable quotient.
COMPLEX operator/(Complex<T> a, Complex<T> b) {
    if (b.im == 0) return a / b.re;
    if (!(fabs(b.re) >= fabs(b.im))) a = {a.im, -a.re}, b = {b.im, -b.re};
    T ratio = b.im / b.re;
    return Complex<T>{a.re + a.im * ratio, a.im - a.re * ratio} / (b.re + b.im * ratio);
}

COMPLEX operator/(PART a, Complex<T> b) { return Complex<T>{a, 0} / b; }

template <class T> bool operator==(Complex<T> a, Complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> bool operator!=(Complex<T> a, Complex<T> b) { return !(a == b); }

template <class T> T conj(T x) { return x; }
COMPLEX conj(Complex<T> z) { return {z.re, -z.im}; }

template <class T> T squared_magnitude(T x) { return x * x; }
template <class T> T squared_magnitude(Complex<T> z) { return z.re * z.re + z.im * z.im; }

#undef COMPLEX
#undef PART
