use super::formula;
use crate::fuzz;

#[track_caller]
fn assert_linear(examples: &[(&str, &str)]) {
    let results =
        examples.iter().map(|(latex, right)| (latex, right, formula(latex).map(|it| it.linear)));
    let wrong: Vec<_> =
        results.filter(|(_, right, shown)| shown.as_deref() != Some(right)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn drawn(latex: &str) -> String {
    formula(latex).unwrap().drawn.join("\n")
}

#[test]
fn symbols_scripts_and_text() {
    assert_linear(&[
        (r"\alpha+\Omega \leq -\pi \neq 3.14", "α + Ω ≤ -π ≠ 3.14"),
        (r"x_1^2 + a_{n+1} + e^{-x} + A^T", "x₁² + aₙ₊₁ + e⁻ˣ + Aᵀ"),
        (r"e^{i\pi} + e^{x^2} + x_b y + {x^2}^3", "e^(iπ) + e^(x²) + x_b y + (x²)³"),
        (r"\sum_{i=1}^{n} i + \int_0^\infty f(x)\,dx", "∑ᵢ₌₁ⁿ i + ∫₀^∞ f(x) dx"),
        (r"\lim_{x \to 0} \sin x + 2\log_2(n)", "lim_(x→0) sin x + 2 log₂(n)"),
        (r"x \in \mathbb{R}^n, \mathcal{L}, \mathbf{v}", "x ∈ ℝⁿ, ℒ, v"),
        (r"90^\circ, f'(x), |-3|, 1{,}000, n!", "90°, f′(x), |-3|, 1,000, n!"),
        (r"5 \text{ km, or 50\%} = 20% of x", "5 km, or 50% = 20% of x"),
        (r"total cost = 5 apples", "total cost = 5 apples"),
        (r"\vec{AB}, \bar{x}, a \not= b", "vec(AB), x\u{305}, a ≠ b"),
        (r"\left( a \rightarrow b \right) \tag{1}", "(a → b)  (1)"),
        (r"a \equiv b \pmod{n}", "a ≡ b  (mod n)"),
        (r"\boxed{x = 42}", "⟦x = 42⟧"),
    ]);
}

#[test]
fn fractions_and_roots_keep_their_meaning() {
    assert_linear(&[
        (r"\frac{1}{2} + \frac{a+b}{c} - \frac{a}{bc}", "1/2 + (a + b)/c - a/(bc)"),
        (r"\frac{-b \pm \sqrt{b^2-4ac}}{2a}", "(-b ± √(b² - 4ac))/(2a)"),
        (r"\frac{n(n+1)}{2}, \frac{(a+b)}{(c)(d)}", "n(n + 1)/2, (a + b)/((c)(d))"),
        (r"\frac{1}{2}mv^2, x\dfrac{1}{y}, 2\frac{1}{2}", "(1/2)mv², x(1/y), 2 1/2"),
        (r"\frac{\frac{a}{b}}{\frac{c}{d}}, 1 \div \frac{2}{3}", "(a/b)/(c/d), 1 ÷ (2/3)"),
        (r"\frac{a}{b}^2, \left(\frac{a}{b}\right)^2, a/\frac{b}{c}", "(a/b)², (a/b)², a/(b/c)"),
        (r"\frac{dy}{dx}, \frac{\sin x}{x}, \sin\frac{x}{2}", "dy/dx, (sin x)/x, sin(x/2)"),
        (r"\frac{n!}{k!(n-k)!} = \binom{n}{k}", "n!/(k!(n - k)!) = C(n, k)"),
        (r"x^{\frac{1}{2}}, \frac{\text{net gain}}{\text{cost}}", "x^(1/2), (net gain)/cost"),
        (r"2\sqrt{3}, \sqrt{2}x, \sqrt{2x}, \sqrt[3]{8}", "2√3, (√2)x, √(2x), ∛8"),
        (r"\sqrt[n+1]{x}, a\sqrt[n]{x}", "ⁿ⁺¹√x, a(ⁿ√x)"),
    ]);
}

#[test]
fn grids_are_drawn_or_else_written_in_a_line() {
    let matrix = r"A = \begin{bmatrix} 1 & -20 \\ 3 & 4 \\ 5 & 6 \end{bmatrix}^T";
    assert_eq!(drawn(matrix), "    ⎡ 1  -20 ⎤ᵀ\nA = ⎢ 3    4 ⎥\n    ⎣ 5    6 ⎦");
    let cases = r"f = \begin{cases} x & \text{if } x > 0 \\ -x & \text{otherwise} \end{cases}";
    assert_eq!(drawn(cases), "f = ⎧ x   if x > 0\n    ⎩ -x  otherwise");
    let aligned = r"\begin{aligned} 2x &= 4 + 2 \\ &= 6 \end{aligned}";
    assert_eq!(drawn(aligned), "2x = 4 + 2\n   = 6");
    let augmented = r"\left[\begin{array}{c|c} 1 & 2 \\ 3 & 4 \end{array}\right]";
    assert_eq!(drawn(augmented), "⎡ 1 │ 2 ⎤\n⎣ 3 │ 4 ⎦");
    assert_eq!(drawn(r"x = \boxed{42}"), "    ┌────┐\nx = │ 42 │\n    └────┘");
    assert_linear(&[
        (matrix, "A = [1, -20; 3, 4; 5, 6]ᵀ"),
        (cases, "f = {x, if x > 0; -x, otherwise}"),
        (aligned, "2x = 4 + 2\n= 6"),
        (r"a = 1 \\[2pt] b = 2 \\ [c]", "a = 1\nb = 2\n[c]"),
    ]);
}

#[test]
fn what_would_lose_something_is_refused() {
    let deep = format!("{}x{}", "{".repeat(500), "}".repeat(500));
    for latex in [r"\frac{1}", r"\nope", r"\def\a{\a\a}\a", r"\underbrace{a}_{b}", r"\,", &deep] {
        assert_eq!(formula(latex), None, "{latex}");
    }
}

#[test]
fn plain_notation_is_not_read_as_latex_would() {
    let scripts = ["2^10", "10^-3", "e^-x", "x^(n+1)", "2^0.5", "x_10", "total_cost = 5", "e^ix"];
    let others = [r"\sqrt 16", r"\sqrt(2)", "S = {a, b}", r"x \in {1, 2}", "P & Q", "x!=0"];
    for latex in scripts.into_iter().chain(others) {
        assert_eq!(formula(latex), None, "{latex}");
    }
    assert_linear(&[
        ("a != b, c -> d, n! = 6", "a ≠ b, c → d, n! = 6"),
        ("a_nx^n + A^TA + x^2y + Cl^- + H_2O", "aₙxⁿ + AᵀA + x²y + Cl⁻ + H₂O"),
        ("x &= {a + b} = 1{,}000", "x = a + b = 1,000"),
    ]);
}

#[test]
fn no_letter_is_lost_from_any_formula() {
    let pieces: Vec<_> = r"Q Q Q { } { } ^ _ ( ) [ ] | & \\ % ~ 1 . é 你 = - ' \frac \sqrt \text \boxed \hat \not
        \left \right \middle \sum \limits \mathbf \binom \pmod \color \tag \operatorname \overset \xrightarrow
        \begin{cases} \end{cases} \begin{array} {c} \end{array} \hline \substack \hspace \char \mathop \sqrt[ \\[ \mathrel \tag{ \cancel \big \"
        .split_inclusive(' ')
        .collect();
    let mut rng = fuzz::rng();
    for _ in fuzz::rounds(20_000) {
        let latex = fuzz::text(&mut rng, &pieces, 8);
        let Some(formula) = formula(&latex) else { continue };
        for shown in [formula.linear, formula.drawn.concat()] {
            assert_eq!(shown.matches('Q').count(), latex.matches('Q').count(), "{latex}");
        }
    }
}
