#import "../style.typ": *

#let chapter(lab) = [
= DAgger
A cloned policy is trained on the expert's states, but tested on its own. One small error takes it
somewhere new, where the next error is larger. DAgger (Ross, Gordon and Bagnell, 2011,
#link("https://arxiv.org/abs/1011.0686")[arXiv:1011.0686]) collects data where the learner goes.

We begin with one episode of the expert $pi^*$ as the dataset $cal(D)$. In round $i$ we fit a policy
$hat(pi)_i$ to $cal(D)$, and play the mixture
$ pi_i = beta_i pi^* + (1 - beta_i) hat(pi)_i, quad beta_i = 0.5^i. $
This is a mixture of policies: at each step a coin decides who acts. The expert then says what it
would have done in every state visited, and those pairs join $cal(D)$. The price is an expert who
can be asked at any time, which GAIL does not need.

#script-outline(lab)
#listing(lab)
== Tasks
#tasks(lab)
#how-code-is-marked(lab)
]
