#!/usr/bin/env bash
# Makes experiments/results/NAME: experiments/reproduce.sh NAME [FOLDER FOR THE RUNS]
# Repeating it skips finished runs and resumes stopped ones.
# The peers run when SB3_PYTHON or D3RLPY_PYTHON names a Python that has them.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
name=$1
runs=${2:-runs}/$name
options=()
lightsac() { python -m lightsac "$@"; }

case $name in
pendulum)
    lightsac sweep=pendulum run_dir="$runs/lightsac"
    if [ -n "${SB3_PYTHON:-}" ]; then "$SB3_PYTHON" "$here/peers/sb3_sac.py" "$runs/sb3_sac"; fi
    options=(--reach -200)
    ;;
cartpole | sparse-halfcheetah | sampled-gradient)
    lightsac sweep="$name" run_dir="$runs"
    ;;
hindsight) # needs the robotics extra
    lightsac sweep=hindsight run_dir="$runs"
    ;;
hopper-medium)
    lightsac sweep=hopper-medium-baselines run_dir="$runs"
    lightsac experiment=hopper-medium-cql 'seeds=[0,1,2,3,4]' run_dir="$runs/cql"
    if [ -n "${D3RLPY_PYTHON:-}" ]; then
        data=${MINARI_DATASETS_PATH:-$HOME/.minari/datasets}/lightsac/hopper-medium-v0
        for algo in cql iql td3_bc; do
            "$D3RLPY_PYTHON" "$here/peers/d3rlpy_cql.py" "$data" "$runs/d3rlpy_$algo" --algo $algo \
                --like "$runs/cql/seed-0"
        done
    fi
    ;;
halfcheetah) # the kept runs of this and the next had another of MKL's code paths preloaded: see README.md
    lightsac algo=sac env=halfcheetah steps=100000 'seeds=[0,1,2]' run_dir="$runs" \
        algo.lr=3e-4 algo.tau=0.005 algo.alpha=1 algo.batch_size=256 algo.n_step=1 algo.normalize_observations=false
    ;;
crossq)
    lightsac -m algo=crossq env=halfcheetah steps=20000 'net.critic_hidden=[512,512]' seed=0,1,2 run_dir="$runs"
    if [ -n "${SB3_PYTHON:-}" ]; then # with sb3-contrib
        "$SB3_PYTHON" "$here/peers/sb3_sac.py" "$runs/sb3_crossq" --algo crossq --seeds 0 1 2 --eval-every 5000
    fi
    ;;
cql-defaults)
    lightsac -m algo=cql data=local/hopper-medium seed=0,1,2 run_dir="$runs/cql"
    lightsac -m algo=bc algo.normalize_observations=false data=local/hopper-medium seed=0,1,2 run_dir="$runs/bc"
    options=(--metric eval/return_mean --metric critic/q)
    ;;
hopper-rebrac)
    lightsac experiment=hopper-medium algo=rebrac 'seeds=[0,1,2]' run_dir="$runs"
    ;;
hopper-values)
    ablate() { lightsac -m experiment=hopper-medium "$@" 'seeds=[0,1,2]' run_dir="$runs"; }
    ablate algo=iql algo.beta=0
    ablate algo=td3_bc algo.q_weight=0
    ablate algo=iql,td3_bc algo.tau=0.05
    ablate algo=iql,td3_bc steps=100000 eval.every=20000
    ;;
fine-tune)
    lightsac experiment=fine-tune-sac 'seeds=[0,1,2]' run_dir="$runs/sac"
    lightsac experiment=fine-tune-rlpd 'seeds=[0,1,2]' run_dir="$runs/rlpd"
    lightsac experiment=quickstart algo=calql steps=5000 'seeds=[0,1,2]' run_dir="$runs-offline"
    for seed in 0 1 2; do
        lightsac init_from="$runs-offline/seed-$seed" env=pendulum data=local/pendulum-random data.mix=0.5 \
            seed=$seed steps=1500 eval.every=250 run_dir="$runs/calql/seed-$seed"
    done
    options=(--reach -200)
    ;;
robots) # needs the lerobot extra
    [ -e "$runs-demos/meta" ] || python "$here/robots/record.py" "$runs-demos"
    shared=(data=file data.path="$runs-demos" env.id=lightsac/Touch-v0 eval.episodes=100 eval.every=1000)
    for seed in 0 1 2; do
        lightsac algo=bc "${shared[@]}" steps=3000 seed=$seed run_dir="$runs-clones/seed-$seed"
        lightsac algo=sac "${shared[@]}" init_from="$runs-clones/seed-$seed" data.mix=0.5 steps=12000 seed=$seed \
            run_dir="$runs/seed-$seed"
    done
    options=(--metric eval/success_rate)
    ;;
features)
    lightsac -m experiment=curiosity seed=0,1,2 run_dir="$runs"
    lightsac -m experiment=curiosity rewards.curiosity=null seed=0,1,2 run_dir="$runs"
    lightsac experiment=fine-tune-sac run_dir="$runs-teacher"
    lightsac inspect collected/pendulum-v0 >/dev/null 2>&1 ||
        lightsac collect "$runs-teacher" --greedy --episodes 30 --id collected/pendulum-v0
    lightsac -m experiment=gail seed=0,1,2 run_dir="$runs"
    # With the discriminator's reward at zero as well, nothing is left to learn from.
    lightsac -m experiment=gail rewards.gail.strength=0 seed=0 run_dir="$runs"
    ;;
*)
    echo "Unknown result: $name" >&2
    exit 2
    ;;
esac

lightsac report "$runs" --out "$runs-report" "${options[@]}"
mkdir -p "$here/results/$name"
cp "$runs-report"/{report.md,report.csv,curves.csv,curves.png} "$here/results/$name"
echo "Copied the table and the curves to $here/results/$name. The whole report is in $runs-report."
