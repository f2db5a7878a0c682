#import "../style.typ": *

#let chapter(lab) = [
= InfoGAIL from images

A red disc must reach a yellow tile, and the policy observes only an image of the room, of 40 × 40 pixels.
An expert, who heads for the goal with some noise, has demonstrated one episode in each of 100 rooms. A
published attempt at this task [1] took 172 steps where its expert took 5.4, and random actions
took 155. Its agents would miss the goal, and walk on. You will build its method, make it work, and find two ways in which it can fail.

#builds-on(lab)
In that code a discriminator learns $D(s, a)$, the probability that a pair of an observation and an action is
the expert's, and the policy learns to maximise the reward $-log(1 - D)$. That is _Generative
Adversarial Imitation Learning_ (GAIL; Ho and Ermon, 2016, arXiv:1606.03476).
#in-the-notebook(lab)

An action is a step $(d x, d y)$ of at most one tile, and an episode ends on the goal. The policy
trains in the expert's 100 rooms. It is evaluated with goals on 20 held-out tiles that no training room uses.
`--fresh-rooms` lets it train in newly sampled rooms, with the other 80 tiles as goals.

== From pixels to keypoints

Two convolutions, each followed by a LeakyReLU, turn the image into 8 _feature maps_ of 10 × 10 values. The
usual next step is to flatten them for a dense layer. We ask instead _where_ each map $m$ is high [2]:
$ p_(i j) = exp(m_(i j)) / (sum_(k, l) exp(m_(k l))), quad (x, y) = sum_(i, j) p_(i j) (x_j, y_i), $
with $x_j$ the position of column $j$, and $y_i$ that of row $i$. This _spatial soft-argmax_ is
differentiable, so each map can learn which object to track. The 8 _keypoints_ are the state representation. The policy and the
critic share this encoder, and each one's update trains it.

== A Wasserstein critic

A saturated classifier tells the policy little about how to improve. A _critic_ $f$
gives each pair $z$ of features and an action a score instead. The Wasserstein distance between the
expert's pairs and the policy's is
$ W = max_(norm(nabla f) <= 1) EE_"expert" [f(z)] - EE_"policy" [f(z)], $
so the critic maximises this difference on each batch [3]. To keep $f$ close to 1-Lipschitz, we add a _gradient penalty_ at
random points $hat(z)$ between an expert's pair and a policy's,
$ "weight" dot EE [max(0, norm(nabla f(hat(z))) - 1)^2]. $
The script also adds $a f^2$, the _score penalty_, with $a = 0.3$. This change matters: it makes the loss that of a
_least-squares GAN_, with the targets $plus.minus 1 \/ a$, which learns this task sooner and more reliably. `--score-penalty 0` leaves the
Wasserstein loss itself. The original method has neither penalty, and clips the weights instead: `--clip 0.01 --score-penalty 0`.

The score then has to become a reward, and here the choice matters. We measure scores in units of
their standard deviation, and use the reward
$ r(z) = log D(z), quad D(z) = "sigmoid"(f(z) - macron(f)), $
where $macron(f)$ is the mean score of the expert's pairs. `--reward positive` uses GAIL's
$-log(1 - D)$ instead. `--reward bonus` uses 2 plus a tenth of $f - macron(f)$, much as InfoGAIL's own
code does for its driving task.

By default an episode that reaches the goal continues for ever in an _absorbing state_, which is rewarded like any other state [5].
Its logit is the log of the ratio between the expert's and the policy's occupancy measure of that state. With `--no-absorbing`,
the reward after the goal is 0, as in the published attempt.

== A code for the expert's modes

With `--env Circles`, each demonstration follows one of three circles, and none is labelled. InfoGAIL [4]
gives the policy a _latent code_ $c$, one of $K$ values that stays fixed for an episode, and asks that the
code be predictable from the behaviour, which means a high mutual information $I(c; z)$. Computing it needs the true
posterior $p(c | z)$, which we lack, but for any network $Q(c | z)$,
$ I(c; z) >= EE [log Q(c | z)] + H(c). $
The entropy $H(c)$ is fixed, so $Q$ and the policy both maximise the first term: $Q$ by gradient steps, and
the policy by receiving $eta log Q(c | z)$ on top of $r(z)$. $K$ is `--codes`, and $eta$ is `--info-coef`.

== The algorithm

The line numbers refer to #raw(lab.script). The policy is updated by trust region policy optimisation (TRPO), which takes the longest step
that changes it by no more than a set KL divergence; see `common/learning/trpo.py`.

#pseudocode(lab.pseudocode.visual)

#script-outline(lab)

#listing(lab)

== What you should see

#raw("python3 " + lab.script) takes about a minute. The return is minus the length of an episode, which is
truncated at 250 steps. It should be near the expert's, about −6, by 20,000 steps. A run on the circles
takes about twice as long. There the return is minus the steps' distance from those of the nearest
circle. Either run's output directory then holds `paths.png`.

#figure(image("rooms.png", height: 4.4cm), caption: [Paths in unseen rooms.])

== Tasks

#tasks(lab)

#how-code-is-marked(lab)

== References

#set enum(numbering: "[1]")
#set par(justify: false)
+ B. Ivanovic. Learning a visual state representation for generative adversarial imitation
  learning. Stanford University.
+ S. Levine, C. Finn, T. Darrell and P. Abbeel. End-to-end training of deep visuomotor
  policies. 2016. arXiv:1504.00702.
+ M. Arjovsky, S. Chintala and L. Bottou. Wasserstein GAN. 2017. arXiv:1701.07875. The penalty is a one-sided
  form of that of I. Gulrajani and others, 2017, arXiv:1704.00028.
+ Y. Li, J. Song and S. Ermon. InfoGAIL: interpretable imitation learning from visual
  demonstrations. 2017. arXiv:1703.08840.
+ I. Kostrikov and others. Discriminator-actor-critic: addressing sample inefficiency and reward bias in
  adversarial imitation learning. 2019. arXiv:1809.02925.
]
