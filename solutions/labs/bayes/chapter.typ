#import "../style.typ": *

#let chapter(lab) = [
= Bayesian GAIL

In each iteration, GAIL fits one discriminator to a few hundred pairs, and the policy then relies on it
alone, although many other networks would fit those pairs equally well. Jeon, Seo and Kim [1] keep a distribution over them instead, and report that the policy needs
far fewer environment steps. You will build their method, and ask where its gain comes from.

#builds-on(lab)
In that code a discriminator learns $D(s, a)$, the probability that a pair of an observation and an action is
the expert's, and the policy learns to maximise the reward $-log(1 - D)$. That is _Generative
Adversarial Imitation Learning_ (GAIL; Ho and Ermon, 2016, arXiv:1606.03476).
#in-the-notebook(lab)

== GAIL as maximum likelihood

Write $z = (s, a)$ for a pair. An episode of the expert, or of a policy $pi$, is a Markov chain
$z_1, z_2, dots$, since each pair depends only on the one before. Now give every pair a _label_ $y$, which
says whether it is the expert's or the policy's, and let a discriminator with the weights $w$ be the label's likelihood:
$p(y = "expert" | z, w) = D_w (z)$.
The discriminator and the policy then both do inference in this model, but condition on different labels.

*The discriminator* conditions on the true labels. The chains' own probabilities do not depend on $w$,
so the log-likelihood of $N$ labelled pairs is
$ L(w) = sum_(i = 1)^N log p(y_i | z_i, w) = -N ell(w), $
where $ell$ is their mean cross-entropy. Minimising $ell$, as GAIL does, is therefore maximum likelihood estimation.

*The policy* conditions on its own pairs being labelled as the expert's. The log-probability of that, along an
episode, is $sum_t log D_w (z_t)$, and maximising its expectation is reinforcement learning with the
reward $log D$. Like the authors' code, we instead minimise the log-probability of the label "policy", which gives GAIL's
reward $-log(1 - D)$.

== The posterior

A point estimate ignores the uncertainty that the data leave. By Bayes' rule, with a prior $p(w)$,
$ log p(w | "labels") = log p(w) - N ell(w) + "constant". $
We take the prior to be flat, as the paper does. Our $ell$ also includes a small gradient penalty,
which the paper lacks. Each batch only estimates $ell$, so $N$ is a hyperparameter. The policy receives the
_posterior-predictive reward_, the expectation of its usual reward:
$ r(z) = EE_(w tilde p(w | "labels")) [-log(1 - D_w (z))]. $

This posterior has thousands of dimensions and no closed form. We approximate it by $K$ _particles_
$w_1, dots, w_K$, each a whole network, so that an expectation becomes a mean over them.

== Updating the particles

What we can compute is the _score_ $g_j = nabla log p(w_j | "labels")$, since the constant drops out.
If each particle followed only its own score, all would converge to modes of the posterior. _Stein variational gradient descent_ (SVGD) [2]
asks instead which smooth shift of all particles lowers their KL divergence from the posterior
fastest. With smoothness measured by a kernel $k$, the answer for particle $i$ is
$ phi_i = 1/K sum_(j = 1)^K [ k(w_j, w_i) g_j + nabla_(w_j) k(w_j, w_i) ]. $
The first term moves a particle towards higher density, using its neighbours' scores as well as its own. The second
keeps the particles apart. We use
$ k(w_j, w_i) = exp(- norm(w_j - w_i)^2 / (2 h^2)), quad
  h^2 = ("median"_(i, j) norm(w_j - w_i)^2) / (2 log(K + 1)) + 10^(-8), $
so that the bandwidth adapts to the particles' spread: at the median distance the kernel is $1 \/ (K + 1)$. In the
gradient, $h$ counts as a constant.

== The algorithm

The line numbers refer to #raw(lab.script).

#pseudocode(lab.pseudocode.bayes)

$K$ is `--particles`, and $N$ is `--evidence`. All the networks run as one batched computation, with
the weights of each as one row of a matrix; see `labs/bayes/particles.py`. The paper updates
the policy with TRPO, which `--learner trpo` selects.

#script-outline(lab)

#listing(lab)

== What you should see

#raw("python3 " + lab.script) trains on the pendulum for some seconds, and the return should be near the
expert's by 20,000 steps. The run's output directory then also holds `posterior.png`, which shows the particles' mean and standard deviation of $D$ for
the policy's action in each state. With `--env HalfCheetah`, or another of the robots in `--help`, the policy learns
off-policy, by soft actor-critic. Such a run takes a few minutes, and on Humanoid about ten.

== Tasks

#tasks(lab)

#how-code-is-marked(lab)

== References

#set enum(numbering: "[1]")
#set par(justify: false)
+ W. Jeon, S. Seo and K.-E. Kim. A Bayesian approach to generative adversarial imitation learning.
  NeurIPS 2018.
+ Q. Liu and D. Wang. Stein variational gradient descent: a general purpose Bayesian inference
  algorithm. 2016. arXiv:1608.04471.
]
