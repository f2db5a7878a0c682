"""InfoGAIL from images (Li, Song and Ermon, 2017), with a Wasserstein critic and TRPO.

The policy observes only an image of a room. A small convolutional encoder turns the image into
features, and is trained by both the policy and the critic updates. If the demonstrations mix
several behaviours, a latent code selects one behaviour. Training uses the loop in run_gail.py.

Throughout, a higher score means more like the EXPERT. "Critic" means the network that replaces the
discriminator. The value function, which is `agent.critic` in every lab, is unchanged here.
The exercises are at the end of the file.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from typing_extensions import Self

import run_gail
from common.arrays import Array
from common.backend import compiled, keras, tf
from common.demonstrations import Demonstrations
from common.environments import sample_training_seed
from common.errors import KitError
from common.exercises import Exercise, compute_gradients, expect_shape, relying_on
from common.learning.absorbing import add_absorbing_state
from common.learning.actor_critic import ActorCritic
from common.learning.config import DiscriminatorConfig, GAILConfig, TRPOConfig
from common.learning.fixed_reward import FixedReward
from common.learning.networks import Statistics, build_mlp
from common.reporting.records import DiscriminatorReport, Iteration
from common.settings import (
    Count,
    Fraction,
    NonNegativeFloat,
    PositiveFloat,
    apply_overrides,
    run_script,
)
from labs.visual.agent import VisualActorCritic
from labs.visual.codes import (
    MAX_CODES,
    LatentCodeWrapper,
    build_policy_encoder,
    extract_codes,
    insert_zero_codes,
)
from labs.visual.episodes import (
    compute_posterior_accuracy,
    generate_demonstrations,
    load_image_demonstrations,
    sample_demonstration_starts,
)
from labs.visual.layers import expect_layer
from labs.visual.rooms import ENV_CLASSES, IMAGE_SHAPE, IMAGE_SIZE, STARTS_PER_ENV, NavigationEnv
from labs.visual.run import NavigationRun

DEFAULT_CRITIC_CONFIG = DiscriminatorConfig(
    learning_rate=3e-3, updates=8, batch_size=64, gradient_penalty=10
)
DEFAULT_TRPO_CONFIG = TRPOConfig(max_kl=0.04, cg_iterations=5, fisher_stride=4, ent_coef=0.04)
CIRCLES_OVERRIDES = {
    "steps": 50_000,
    "max_episode_steps": None,
    "codes": 3,
    "channels": 4,
    "inverse_temperature": 6,
    "score_penalty": 0.7,
    "gamma": 0.85,
    "trpo": TRPOConfig(
        max_kl=0.03, cg_iterations=8, cg_damping=0.02, fisher_stride=4, ent_coef=0.04
    ),
    "discriminator.updates": 12,
    "discriminator.gradient_penalty": 0.05,
}


@dataclass(frozen=True)
class Config(GAILConfig):
    """Train a policy from images, against a Wasserstein critic."""

    env: str = "Rooms"
    """Rooms, or Circles, whose demonstrations mix three modes. Each has its own defaults."""
    steps: Count = 30_000
    """The number of environment steps to train for."""
    num_envs: Count = 32
    """The number of parallel environments."""
    rollout_steps: Count = 8
    """T, the number of steps of each environment in an iteration."""
    epochs: Count = 2
    """L, the number of passes that the value function makes over each rollout."""
    gamma: Fraction = 0.9
    """The discount factor."""
    gae_lambda: Fraction = 0.7
    """GAE's lambda. Near 0, advantages rely on the value function; near 1, on the later rewards."""
    max_episode_steps: Count | None = 20
    """The maximum number of steps in a training episode. Evaluation episodes may last 250 steps."""
    learner: Literal["ppo", "trpo"] = "trpo"
    """The reinforcement learning algorithm that updates the policy."""
    trpo: TRPOConfig = DEFAULT_TRPO_CONFIG
    discriminator: DiscriminatorConfig = DEFAULT_CRITIC_CONFIG
    features: Literal["keypoints", "flat"] = "keypoints"
    """The encoder's last layer: a spatial soft-argmax (keypoints), or a dense layer (flat)."""
    channels: Count = 8
    """The number of output channels of each convolution."""
    inverse_temperature: PositiveFloat = 20
    """The factor by which the feature maps are multiplied before the soft-argmax."""
    clip: PositiveFloat | None = None
    """Clip the critic's weights to +- this value, such as 0.01, instead of penalising gradients."""
    score_penalty: NonNegativeFloat = 0.3
    """The weight of the mean squared score in the critic's loss. From about 0.1, that loss is
    effectively a least-squares GAN loss."""
    reward: Literal["negative", "positive", "bonus", "constant"] = "negative"
    """The function from critic score to reward: your critic_reward (negative), GAIL's reward
    (positive), the reward in InfoGAIL's reference implementation (bonus), or -1 (constant)."""
    fresh_rooms: bool = False
    """Train in newly sampled rooms, instead of only the 100 rooms of the demonstrations."""
    codes: Count = 1
    """K, the number of values that the latent code can take."""
    info_coef: NonNegativeFloat = 0.2
    """The weight of the information reward."""

    def __post_init__(self) -> None:
        if self.env not in ENV_CLASSES:
            raise KitError(f"This lab's --env is {' or '.join(ENV_CLASSES)}, not {self.env}.")
        if self.codes > MAX_CODES:
            raise KitError(f"codes must be {MAX_CODES} or fewer, not {self.codes}.")

    @classmethod
    def get_defaults(cls, env: str, learner: str | None = None) -> Self:
        return apply_overrides(cls(env=env), CIRCLES_OVERRIDES if env == "Circles" else {})


def build_encoder(config: Config, rng: np.random.Generator) -> keras.Model:
    """Build a network from flat images, (batch, 4800), to features, (batch, 2 * channels)."""

    def create_initializer() -> keras.Initializer:
        return keras.initializers.HeNormal(seed=int(rng.integers(2**31)))

    layers = keras.layers
    pixels = keras.Input((IMAGE_SIZE,))
    images = layers.Reshape(IMAGE_SHAPE)(pixels)
    maps = layers.Rescaling(scale=-1 / 255, offset=1)(images)  # White becomes 0.
    for kernel_size in (4, 1):  # The first convolution covers one tile of 4 x 4 pixels at a time.
        convolution = layers.Conv2D(
            filters=config.channels,
            kernel_size=kernel_size,
            strides=kernel_size,
            kernel_initializer=create_initializer(),
        )
        maps = layers.LeakyReLU(0.2)(convolution(maps))
    if config.features == "flat":
        dense = layers.Dense(2 * config.channels, "tanh", kernel_initializer=create_initializer())
        features = dense(layers.Flatten()(maps))
    else:
        scaled_maps = config.inverse_temperature * maps
        keypoints = expect_layer(spatial_soft_argmax, scaled_maps, (config.channels, 2))
        features = layers.Flatten()(keypoints)
    return keras.Model(pixels, 2 * features)  # Doubling gives a standard deviation of about 1.


class Critic:
    """Scores pairs and predicts their latent codes, both from the encoder's features.

    A pair's columns are the image, the one-hot code, the action and the absorbing flag.
    """

    def __init__(self, encoder: keras.Model, config: Config, rng: np.random.Generator) -> None:
        self.encoder = encoder
        self.config = config
        self.rng = rng
        embedding_size = encoder.output_shape[1] + 2  # An action has 2 entries.
        statistics = Statistics.neutral(embedding_size)
        self.score_network = build_mlp(statistics, config.hidden_sizes, 1, rng, "leaky_relu")
        self.posterior = build_mlp(statistics, config.hidden_sizes, config.codes, rng, "leaky_relu")
        networks = (encoder, self.score_network, self.posterior)
        self.weights = [weight for network in networks for weight in network.trainable_weights]
        self.optimizer = keras.optimizers.Adam()
        self.optimizer.build(self.weights)

        self.expert_score = 0.0
        self.score_std = 1.0
        self.absorbing_score_offset = 0.0

        self.compiled_score_pairs = compiled(self.score_pairs, xla=False)
        self.compiled_train_step = compiled(self.train_step, xla=False)
        self.compiled_compute_scores = compiled(self.compute_scores, xla=False)
        # This is a graph even under --eager, because `tf.gradients` works only in a graph.
        gradient_function = tf.function(
            lambda inputs: tf.gradients(self.score_network(inputs), inputs)[0], autograph=False
        )
        input_spec = tf.TensorSpec((config.discriminator.batch_size, embedding_size))
        self.compute_score_gradients = gradient_function.get_concrete_function(input_spec)

    def embed_pairs(self, pairs: tf.Tensor) -> tf.Tensor:
        """Return each pair's image features and action, without the code and absorbing flag."""
        return tf.concat([self.encoder(pairs[:, :IMAGE_SIZE]), pairs[:, -3:-1]], axis=1)

    def compute_scores(self, pairs: tf.Tensor) -> tf.Tensor:
        """Return the scores, (batch, 1), of expert or policy pairs."""
        return self.score_network(self.embed_pairs(pairs))

    def compute_posterior_logits(self, pairs: tf.Tensor) -> tf.Tensor:
        """Return the posterior's logits, (batch, K), for expert or policy pairs."""
        return self.posterior(self.embed_pairs(pairs))

    def compute_information_reward(self, embeddings: tf.Tensor, codes: tf.Tensor) -> tf.Tensor:
        if self.config.codes == 1:  # A code with a single value carries no information.
            return tf.zeros(embeddings.shape[0])
        rewards = information_reward(self.posterior(tf.stop_gradient(embeddings)), codes)
        return expect_shape(rewards, embeddings.shape[:1], "information_reward")

    def score_pairs(self, pairs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the score and the information reward of each policy pair, both (batch,)."""
        embeddings = self.embed_pairs(pairs)
        scores = self.score_network(embeddings)[:, 0]
        return scores, self.compute_information_reward(embeddings, extract_codes(pairs))

    def reward(self, pairs: Array) -> Array:
        rows = pairs.reshape(-1, pairs.shape[-1])
        scores, information_rewards = self.compiled_score_pairs(rows)
        expert_score = self.expert_score / self.score_std
        absorbing_score = expert_score + self.absorbing_score_offset
        is_absorbing = rows[:, -1] > 0
        scores = tf.where(is_absorbing, absorbing_score, scores / self.score_std)
        imitation_rewards = self.compute_imitation_reward(scores, tf.constant(expert_score))
        rewards = imitation_rewards + self.config.info_coef * information_rewards
        return np.asarray(rewards).reshape(pairs.shape[:-1])

    def compute_imitation_reward(self, scores: tf.Tensor, expert_score: tf.Tensor) -> tf.Tensor:
        if self.config.reward == "bonus":
            return 2 + 0.1 * (scores - expert_score)
        if self.config.reward == "positive":
            logits = (scores - expert_score)[:, None]
            rewards = run_gail.imitation_reward(logits)
            return expect_shape(rewards, logits.shape, "imitation_reward")[:, 0]
        return expect_shape(critic_reward(scores, expert_score), scores.shape, "critic_reward")

    def update(
        self, expert_pairs: Array, policy_pairs: Array, progress_remaining: float
    ) -> DiscriminatorReport:
        config = self.config.discriminator
        policy_pairs = policy_pairs.reshape(-1, policy_pairs.shape[-1])
        # The absorbing pair has no meaningful distance to other pairs, so the critic is not trained
        # on it. Its optimal logit is known: the log ratio of its expert and policy frequencies.
        expert_frequency = expert_pairs[:, -1].mean() + 0.01
        policy_frequency = policy_pairs[:, -1].mean() + 0.01
        self.absorbing_score_offset = float(np.log(expert_frequency / policy_frequency))
        expert_pairs = expert_pairs[expert_pairs[:, -1] == 0]
        policy_pairs = policy_pairs[policy_pairs[:, -1] == 0]

        self.optimizer.learning_rate = progress_remaining * config.learning_rate
        for _ in range(config.updates):
            expert_batch = self.rng.choice(expert_pairs, config.batch_size)
            policy_batch = self.rng.choice(policy_pairs, config.batch_size)
            interpolation_weights = self.rng.random((config.batch_size, 1), np.float32)
            loss = self.compiled_train_step(expert_batch, policy_batch, interpolation_weights)

        expert_scores = np.asarray(self.compiled_compute_scores(expert_batch))
        policy_scores = np.asarray(self.compiled_compute_scores(policy_batch))
        self.expert_score = float(expert_scores.mean())
        self.score_std = float(np.std([expert_scores, policy_scores])) or 1.0
        return DiscriminatorReport(float(loss), self.expert_score, policy_scores.mean())

    def train_step(
        self, expert_batch: tf.Tensor, policy_batch: tf.Tensor, interpolation_weights: tf.Tensor
    ) -> tf.Tensor:
        """Take one gradient step, and return the loss from before the step."""
        with tf.GradientTape() as tape:
            loss = self.compute_loss(expert_batch, policy_batch, interpolation_weights)
        gradients = compute_gradients(tape, loss, self.weights)
        self.optimizer.apply_gradients(zip(gradients, self.weights, strict=True))
        if bound := self.config.clip:
            for weight in self.score_network.trainable_weights:
                weight.assign(tf.clip_by_value(weight, -bound, bound))
        return loss

    def compute_loss(
        self, expert_batch: tf.Tensor, policy_batch: tf.Tensor, interpolation_weights: tf.Tensor
    ) -> tf.Tensor:
        """Return the critic's loss on both batches, plus the posterior's loss on `policy_batch`."""
        config = self.config
        expert_embeddings = self.embed_pairs(expert_batch)
        policy_embeddings = self.embed_pairs(policy_batch)
        interpolated = tf.stop_gradient(
            interpolation_weights * expert_embeddings
            + (1 - interpolation_weights) * policy_embeddings
        )
        score_gradients = self.compute_score_gradients(interpolated)

        expert_scores = self.score_network(expert_embeddings)[:, 0]
        policy_scores = self.score_network(policy_embeddings)[:, 0]
        penalty_weight = 0.0 if config.clip else float(config.discriminator.gradient_penalty)
        loss = critic_loss(expert_scores, policy_scores, score_gradients, penalty_weight)
        loss = expect_shape(loss, (), "critic_loss")
        loss += config.score_penalty * tf.reduce_mean(tf.square([expert_scores, policy_scores]))
        codes = extract_codes(policy_batch)
        return loss - tf.reduce_mean(self.compute_information_reward(policy_embeddings, codes))


def create_training_env(config: Config, rng: np.random.Generator) -> NavigationEnv:
    env = ENV_CLASSES[config.env](
        num_envs=config.num_envs,
        seed=sample_training_seed(rng),
        is_training=True,
        horizon=config.max_episode_steps,
    )
    if not config.fresh_rooms:
        initial_states = sample_demonstration_starts(config.env, config.seed)
        env.reset_to_states(rng.choice(initial_states, (config.num_envs, STARTS_PER_ENV)))
    return env


def build_agent(
    environment: LatentCodeWrapper, config: Config, rng: np.random.Generator
) -> tuple[ActorCritic, keras.Model]:
    """Return an agent and its image encoder, which the critic shares."""
    encoder = build_encoder(config, rng)
    policy_encoder = build_policy_encoder(encoder, config.codes)
    return VisualActorCritic(environment, policy_encoder, config.hidden_sizes, rng), encoder


def create_trainer(
    base_env: NavigationEnv,
    demonstrations: Demonstrations,
    config: Config,
    rng: np.random.Generator,
) -> tuple[ActorCritic, Critic, Iterator[Iteration]]:
    """Return the agent, the critic and the training loop, which is a lazy iterator."""
    environment = LatentCodeWrapper(base_env, config.codes)
    demonstrations = insert_zero_codes(demonstrations, config.codes)
    agent, encoder = build_agent(environment, config, rng)
    critic = Critic(encoder, config, rng)
    reward_model = add_absorbing_state(critic, environment, demonstrations, config)
    if config.reward == "constant":
        reward_model = FixedReward(lambda pairs: -np.ones(pairs.shape[:-1], np.float32))
    learner = run_gail.create_policy_learner(agent, config, rng)
    loop = run_gail.train(environment, learner, reward_model, demonstrations, config, rng)
    return agent, critic, loop


def main(config: Config) -> None:
    """Train with the live plot. On Circles with several codes, also evaluate the posterior."""
    required: list[Exercise] = [spatial_soft_argmax, critic_loss, critic_reward, run_gail.gae]
    if config.learner == "ppo":
        required.append(run_gail.clipped_objective)
    if config.codes > 1:
        required.append(information_reward)
    if config.reward == "positive":
        required.append(run_gail.imitation_reward)
    with relying_on(*required):
        if config.expert:
            demonstrations = load_image_demonstrations(config.expert, config.env)
        else:
            demonstrations = generate_demonstrations(config.env, config.seed)
        with NavigationRun("visual", config, demonstrations) as run:
            rng = np.random.default_rng(config.seed)
            env = create_training_env(config, rng)
            agent, critic, loop = create_trainer(env, demonstrations, config, rng)
            run.follow(loop, agent.policy, critic.reward)
            if config.env == "Circles" and config.codes > 1:
                accuracy = compute_posterior_accuracy(critic.compute_posterior_logits)
                print(f"The posterior classifies {accuracy:.0%} of held-out expert laps correctly.")


def spatial_soft_argmax(maps: tf.Tensor) -> tf.Tensor:
    """Return each channel's keypoint: the mean position, weighted by a softmax over its whole map.

    `maps` has shape (batch, rows, columns, channels), with any sizes. The result has shape
    (batch, channels, 2), and holds (x, y). x runs evenly from -1 in the first column to 1 in the
    last, and y likewise down the rows. It must stay correct for values of +-1000. Use `keras.ops`,
    not `tf`: this becomes part of the saved model. Its batch size is None, so write -1 for that.
    """
    ### BEGIN SOLUTION
    _, rows, columns, channels = maps.shape
    grid = np.meshgrid(np.linspace(-1, 1, columns), np.linspace(-1, 1, rows))
    positions = np.reshape(grid, (2, rows * columns)).T.astype(np.float32)
    by_channel = keras.ops.swapaxes(keras.ops.reshape(maps, (-1, rows * columns, channels)), 1, 2)
    return keras.ops.matmul(keras.ops.softmax(by_channel, axis=2), positions)
    ### END SOLUTION


def critic_loss(
    expert_scores: tf.Tensor, policy_scores: tf.Tensor, slopes: tf.Tensor, weight: float
) -> tf.Tensor:
    """Return minus the estimated Wasserstein distance, plus `weight` times the gradient penalty.

    Both score tensors have shape (batch,). Each row of `slopes`, (batch, size), is a gradient of
    the score. The penalty is the mean over rows of the square of how far that row's norm exceeds 1;
    a smaller norm costs nothing. The result is a scalar. Use TensorFlow operations.
    """
    ### BEGIN SOLUTION
    distance = tf.reduce_mean(expert_scores) - tf.reduce_mean(policy_scores)
    excess = tf.nn.relu(tf.norm(slopes, axis=1) - 1)
    return weight * tf.reduce_mean(tf.square(excess)) - distance
    ### END SOLUTION


def critic_reward(scores: tf.Tensor, expert_score: tf.Tensor) -> tf.Tensor:
    """Return the reward log D, never positive, where D's logit is a score minus `expert_score`.

    `scores` has shape (batch,), and the scalar `expert_score` is the mean score of expert pairs.
    The result has shape (batch,), in TensorFlow or NumPy, and must be finite at logits of +-100.
    """
    ### BEGIN SOLUTION
    return tf.math.log_sigmoid(scores - expert_score)
    ### END SOLUTION


def information_reward(logits: tf.Tensor, codes: tf.Tensor) -> tf.Tensor:
    """Return log Q(code | pair), the posterior's log-probability of the code that the policy had.

    Q is the softmax of `logits`, and `codes` are one-hot; both have shape (batch, K). The result
    has shape (batch,), and must be finite at logits of +-100. Use TensorFlow operations: the
    posterior is also trained by maximising this value.
    """
    ### BEGIN SOLUTION
    return tf.reduce_sum(codes * tf.nn.log_softmax(logits), axis=1)
    ### END SOLUTION


if __name__ == "__main__":
    run_script(main, Config)
