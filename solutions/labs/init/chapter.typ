#import "../style.typ": *

#let chapter(lab) = [
= A head start for GAIL

GAIL needs few demonstrations but many environment steps: from random weights, a four-legged robot
needs some hundred thousand steps to learn to run. Does a pre-trained policy
learn faster? Yang, Yu and Zhu [1] compared nine initialisations on MuJoCo's Ant. In this lab
you implement them, and check the authors' conclusions.

#builds-on(lab)
In that code a discriminator learns $D(s, a)$, the probability that a pair of an observation and an action is
the expert's, and the policy learns to maximise the reward $-log(1 - D)$. That is _Generative
Adversarial Imitation Learning_ (GAIL; Ho and Ermon, 2016, arXiv:1606.03476).
#in-the-notebook(lab)

== Bodies

A policy may be pre-trained on a _body_ other than the one that it must control in the end, as when
last year's robot has a good controller and this year's has longer legs. The bodies of one environment
have the same observation and action spaces, so one policy can run on all of them. Each has its own expert, with 50 demonstration episodes.

#figure(
  image("bodies.png", width: 82%),
  caption: [The Ant from above, with two neighbouring legs at 100%, 75% and 50% of their length.],
)

You will mostly work with pendulums whose rods have those three lengths. They observe
$(cos theta, sin theta, dot(theta))$, with $theta = 0$ upright, and a shorter one is easier to lift.
The Ant has 8 motors and observes 27 values, in this order:

#align(center, table(
  columns: 3,
  align: (left, right, left),
  table.header([], [Values], [What they are]),
  [Positions], [1], [the torso's height $z$; its $x$ and $y$ are left out],
  [], [4], [the torso's orientation, as a quaternion],
  [], [8], [the joints' angles],
  [Velocities], [3], [the torso's linear velocity along $x$ (forward), $y$ and $z$],
  [], [3], [the torso's angular velocity],
  [], [8], [the joints' angular velocities],
))

== Methods

/ `random`: The policy gets new random weights, which replace any earlier ones, and is not trained.
/ `cloning`: _Behavioural cloning_ treats imitation as supervised learning. For a batch of
  $n$ pairs $(s_i, a_i)$ it brings the policy's mean action $mu$ near the expert's, by minimising
  $ ell = 1/n sum_(i = 1)^n norm(mu(s_i) - a_i)^2. $
  For a Gaussian policy with a fixed variance, this is maximum likelihood estimation. It takes no steps in the environment.
/ `reward`: The policy is trained by reinforcement learning on a _simple reward_, which is easy to write down but captures
  only part of the goal. It is the pendulum's height, or the Ant's forward speed.
/ `noisy`: This is the study's substitute for a simple reward, which its authors later called a mistake. The policy
  learns from the true reward, with noise on the observations and the actions.
/ `gail`: The policy is trained by GAIL, with the demonstrations of that body's expert.

A _stage_ is a method and a body, and a _start_ is a sequence of stages that initialises the policy. `cloning@50+gail@75` clones the
expert of the 50% body, and continues with GAIL on the 75% body. Every start ends in the same way,
with GAIL on the standard body.

== The algorithm

The line numbers refer to #raw(lab.script).

#pseudocode(lab.pseudocode.stack)

#block(breakable: false)[
  These statements *train* a policy by reinforcement learning, with a given reward and body.

  #pseudocode(lab.pseudocode.reinforce)
]

Only the policy passes from stage to stage, as a `Policy`: the actor's weights, and the mean and
standard deviation by which it standardises its inputs. `labs/init/handover.py` has the details.

#script-outline(lab)

#listing(lab)

== What the study found

The study reports the Ant's return over the last ten of 70 epochs, as a mean and a standard deviation, for
the best of three seeds. It does not say how many steps an epoch has. The authors add that they stopped training too early.

#align(center, table(
  columns: 5,
  align: (left, right, right, right, right),
  table.header([Method], [Standard body], [50%], [75%], [50%, then 75%]),
  [random], [160 ± 223], [], [], [],
  [noisy], [−985 ± 93], [], [], [],
  [cloning], [1634 ± 109], [1274 ± 33], [−159 ± 121], [946 ± 112],
  [GAIL], [], [1091 ± 91], [912 ± 110], [1158 ± 129],
))

They conclude that *cloning is a good start*, that *the same body is the best* to clone on, and that
*GAIL on other bodies helps*.

== What you should see

#raw("python3 " + lab.script) tries the study's nine starts on the pendulum, with `reward` in place of `noisy`, in about half a minute. Each adds a
curve to the plot, and rows to `curve.csv`, with its name under `label` and its pre-training steps under
`earlier_steps`. A curve is flat at first, while the policy is frozen, so its first point
evaluates the pre-training alone. You can name starts of your own, and try them on the Ant, where each run of
GAIL takes a minute or two:

#raw(block: true, "python3 " + lab.script + " --starts random reward@50+cloning@75\npython3 " + lab.script + " --env Ant --starts cloning@50")

== Tasks

#tasks(lab)

#how-code-is-marked(lab)

== References

#set enum(numbering: "[1]")
#set par(justify: false)
+ Y. Yang, T. Yu and J. Zhu. Initialization study of generative adversarial imitation learning.
  Georgia Institute of Technology.
]
