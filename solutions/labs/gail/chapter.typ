#import "../style.typ": *

#let pendulum = box(width: 4.6cm, height: 4.1cm, {
  let pivot = (2.7cm, 2.9cm)
  let angle = 40deg
  let rod-length = 2.6cm
  let to-point(angle, radius) = (pivot.at(0) - radius * calc.sin(angle), pivot.at(1) - radius * calc.cos(angle))
  let place-at((x, y), body) = place(top + left, dx: x - 1cm, dy: y - 1cm, box(width: 2cm, height: 2cm, align(center + horizon, body)))
  let draw-path(stroke, first, ..rest) = place(top + left, curve(stroke: stroke, curve.move(first), ..rest.pos().map(curve.line)))
  let draw-arc(stroke, from, to, radius) = draw-path(stroke, ..range(21).map(i => to-point(from + (to - from) * i / 20, radius)))
  draw-path((paint: grey, dash: "dashed"), pivot, to-point(0deg, rod-length))
  draw-path((paint: blue, thickness: 7pt, cap: "round"), pivot, to-point(angle, rod-length))
  draw-arc(0.6pt, 0deg, angle - 5deg, 1.5cm)
  draw-arc(1pt + orange, 100deg, 290deg, 0.55cm)
  place-at(to-point(290deg, 0.55cm), rotate(-20deg, polygon.regular(fill: orange, size: 7pt)))
  place-at(pivot, circle(radius: 2pt, fill: black))
  place-at(to-point(18deg, 1.8cm), $theta$)
  place-at((3.3cm, 0.45cm), text(9pt, grey)[goal])
  place-at((2.7cm, 3.75cm), text(9pt, orange)[torque $a$])
  place-at((0.6cm, 2.7cm), $g arrow.b$)
})

#let runs = json("curves.json")
#let plot-case(title, case, colour) = plot(
  title,
  (
    ((paint: green, dash: "dashed"), ((0, runs.expert), (runs.steps, runs.expert))),
    ((paint: grey, dash: "dotted"), ((0, runs.random), (runs.steps, runs.random))),
    ..runs.cases.at(case).map(points => (0.8pt + colour, points)),
  ),
  (0, runs.steps / 2, runs.steps),
  (-2000, -1500, -1000, -500, 0),
)

#let chapter(lab) = [
= Learning from demonstrations

#grid(columns: (1fr, 4.8cm), gutter: 0.5cm)[
  A pendulum starts at a random angle. A motor at its pivot must bring it upright and keep it there.
  The motor is too weak to lift the pendulum directly, so it has to swing. The agent observes
  $s = (cos theta, sin theta, dot(theta))$ and chooses a torque $a$ between $-2$ and $2$. An episode
  lasts 200 steps, and 16 environments run in parallel.

  The agent never sees the environment's reward. It gets only `expert_traj.npy`, which holds #if not data.has_own_demonstrations [50] episodes from an expert, with one
  row $(s, a)$ for each step. _Generative Adversarial Imitation Learning_ (GAIL) [1] learns a reward
  from these demonstrations, and you complete the code that does so. The true reward is used only to evaluate
  the policy. The mean _evaluation return_, which the plot calls the test return, is about #calc.round(runs.random, digits: -2) for random torques and about #calc.round(runs.expert, digits: -1) for the kit's expert.
][#figure(pendulum, caption: [The pendulum.])]

== From the objective to the reward

A policy $pi$ visits some state-action pairs $(s, a)$ more often than others. This distribution is its
_occupancy measure_ $rho_pi$, and the expert's is $rho_E$. Imitation means matching the two. We cannot compute
either density, but we can sample from both, so we train a _discriminator_ to classify the samples. Its network outputs a _logit_,
$x(s, a)$, and
$ D(s, a) = sigma(x) = 1 / (1 + e^(-x)) $
is *the probability that the pair is the expert's*.

*The discriminator's update* is ordinary binary classification. For $n$ pairs with targets $y_i$, half of
them the expert's, it minimises the binary cross-entropy
$ ell = - 1/n sum_(i = 1)^n [y_i log D_i + (1 - y_i) log(1 - D_i)]. $
The script adds a _gradient penalty_, the mean of $norm(nabla x)^2$ times a weight, which keeps the reward smooth.

*The policy's update* makes that classification harder. The optimal discriminator has the loss
$log 2 - "JS"(rho_pi, rho_E)$, where JS is the Jensen–Shannon divergence. GAIL therefore solves
$ min_pi quad "JS"(rho_pi, rho_E) - lambda H(pi). $
The entropy $H$ rewards a policy for keeping its actions varied, and $lambda >= 0$ is its weight, which
`--ppo.ent-coef` sets. With $lambda = 0$ the optimal policy has $rho_pi = rho_E$, where $D = 1\/2$ and the discriminator
can only guess. With $lambda > 0$ it accepts a slightly worse match in exchange for more entropy.
The policy is trained by reinforcement learning, with the reward
$ r(s, a) = -log(1 - D(s, a)). $
We compute $r$ once for each rollout, outside compiled code. With a learned value function $V$, each
step's _temporal-difference (TD) error_ is $delta_t = r_t + gamma V(s'_t) - V(s_t)$, and its _generalised advantage estimate_ (GAE) [2] is
$A_t = sum_k (gamma lambda_"GAE")^k delta_(t + k)$, summed to the end of the episode or the rollout.
Proximal policy optimisation (PPO) [3] then makes actions with a high advantage more likely.

Papers and implementations differ in which class $D$ is the probability of, so check before you reuse a formula.
The GAIL paper gives its own objective in section 5, and its reward in Algorithm 1.

== Two other ways to imitate

_Behavioural cloning_ treats imitation as supervised learning. It fits a network that maps the
expert's observations to the expert's actions, and takes no steps in the environment. The literature
discusses its limits under the names _distribution shift_ and _compounding error_.

_Inverse reinforcement learning_ looks for a cost function that explains the expert's behaviour. Its
maximum-entropy form assumes that the expert picks a whole trajectory $tau$ with the probability
$ p(tau) = 1/Z med q_0(tau) med e^(-c(tau)), quad c(tau) = sum_t c(s_t, a_t), $
where $q_0$ is the probability of its states under the initial distribution and the dynamics, and the _partition function_ $Z$ normalises $p$. Trajectories
with a low cost are thus likely, and those with a high cost are rare. The cost is fitted by maximum likelihood. The difficulty is $Z$, an integral over all
trajectories. _Guided Cost Learning_ [4] makes $c$ a neural network, and estimates $Z$ by _importance sampling_:
for any function $f$, and $N$ samples from a distribution $q$,
$ integral f(tau) dif tau approx 1/N sum_(j = 1)^N f(tau_j) / q(tau_j). $
The estimate is best when $q$ is proportional to $f$, so the method alternates between two steps. It updates the cost with
samples from a policy, and then updates the policy so that its trajectory distribution approaches $p$. In this way the cost guides the sampling.

== The algorithm

#pseudocode(lab.pseudocode.gail)

$K$ follows from `--steps`. $T$, $M$ and $L$ are `--rollout-steps`, `--policy-interval` and `--epochs`.

#block(breakable: false)[
  #if is-set(lab, "line_numbers") [*A worked example for task 1.*] This is the PPO update, with the lines of `common/learning/ppo.py`
  that carry out each statement.

  #pseudocode(lab.pseudocode.ppo)
]

== The code

#script-outline(lab)

The exercises come last, so completing them changes no line number above them. To follow one iteration,
read these files next, in this order: #lab.reading.map(raw).join(", "). The rest of `common/` loads, plots and saves.
You need to know only two functions of `common/backend.py`. `compiled(f)` wraps `tf.function`, which turns `f` into a fast graph. `compile_loop(step, ...)` returns a function that calls
`step` on each row of an array inside one such graph, and stacks the results.
To use `print` or a breakpoint in compiled code, run with `--eager`.

#listing(lab)

== What you should see

#raw("python3 " + lab.script) trains for about 50,000 steps, which takes some seconds. It saves its plot, an animation and the policy in
a new directory under `runs/`. The return should rise above the random baseline at about 10,000 steps, and approach
the expert's soon after. Brief dips are normal, since the policy and the discriminator keep changing each other's
objective. The discriminator's outputs on expert and policy pairs first diverge, and then converge towards $1\/2$.
The heatmap shows the reward for the policy's action in each state. It tends to be high in states that the expert
visits more often than the policy, which need not be upright: the learned reward is not an estimate of the true one.

#figure(
  grid(
    columns: 3,
    gutter: 2pt,
    plot-case([Correct], "right", blue),
    plot-case([With one bug], "mismatched", orange),
    plot-case([With another], "no_gradient", orange),
  ),
  caption: [
    Evaluation return against environment steps, in #runs.cases.right.len() short runs each. The dashed
    line is the expert, and the dotted line is random torques.
  ],
)

#if is-set(lab, "own_experiment") [
  == A pendulum of your own

  Your id in the course gives you a pendulum that nobody else has. Its dynamics are the standard ones, but you observe it
  through six sensors, each of which reads its own linear combination of $cos theta$, $sin theta$ and $dot(theta)$. A
  policy that was trained for another id therefore fails on your pendulum. Your id also selects your demonstrations,
  which come from the same expert.

  The experiment trains six policies with the same architecture: by cloning and by GAIL, from 1, from 3 and
  from 10 episodes. GAIL runs with your functions. Cloning takes no environment steps, so its results are horizontal lines. Your
  figure is `reward.png`, in the run's output directory. It is also saved, with the curves and the weights, in one file under `results/`, which `submit.py` adds to your submission. A notebook
  keeps that file in the output of the cell, so do not clear it. `--seed 1` trains again from the same
  demonstrations, and the last run counts.
]

== Tasks

#tasks(lab)

#how-code-is-marked(lab)

== References

#set enum(numbering: "[1]")
#set par(justify: false)
+ J. Ho and S. Ermon. Generative adversarial imitation learning. 2016. arXiv:1606.03476.
+ J. Schulman, P. Moritz, S. Levine, M. Jordan and P. Abbeel. High-dimensional continuous control
  using generalized advantage estimation. 2016. arXiv:1506.02438.
+ J. Schulman, F. Wolski, P. Dhariwal, A. Radford and O. Klimov. Proximal policy optimization
  algorithms. 2017. arXiv:1707.06347.
+ C. Finn, S. Levine and P. Abbeel. Guided cost learning: deep inverse optimal control via policy
  optimization. 2016. arXiv:1603.00448.

The choice of tasks follows an assignment of the course TEK5040 at the University of Oslo.
]
