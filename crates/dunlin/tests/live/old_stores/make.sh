#!/usr/bin/env bash
# Makes the fixture for a format, as root: .ci/postgres PATH/make.sh BINARY NEW_DIRECTORY.
# The store's certificate and tokens are made here, and open nothing else.
set -euo pipefail
[ "$(hostname)" = node1 ] || exec unshare --uts sh -c 'hostname node1; exec "$@"' - "$0" "$@"
binary=$(realpath "$1") fixture=$(realpath -m "$2") home=$(mktemp -d)
dunlin() { env -i -C / PATH=/usr/bin:/bin CUDA_VISIBLE_DEVICES= DUNLIN_HOME="$home" "$binary" "$@"; }
trap 'dunlin stop --now || true; rm -r "$home"' EXIT
mkdir "$fixture"
cat > "$home/dunlin.toml" <<END
server.listen = "127.0.0.1:0"
notify.command = "true"
worker = { cpus = 2, mem = "1G", gpus = 1, gpu_model = "a100", labels.rack = "a", resources.licence = 1 }
END

dunlin run --array 1-5:2%2 --name "é; 'squares'" --class sums --feature size=3 --mem 64M -- echo {}
printf 'good\nbad line\n' | dunlin submit --each-line - --retries 1 -- test {} = good
dunlin submit --after 2 -- true
dunlin submit --after-any 2 --key once --on rack=a --resource licence=1 --gpus a100:1 --notify end -- sleep 0.3
dunlin submit --time 10s --deadline 1h -- true
dunlin submit --time 0.2s -- sleep 9
dunlin wait 1-6 || true
dunlin slurm-links "$home/bin"
env -i -C / DUNLIN_HOME="$home" "$home/bin/sbatch" --hold --array 0-3 --account lab --wrap true
dunlin cancel 7 --task 2
dunlin submit --after 7 --priority 3 -- true
dunlin submit --after 7 -- true
dunlin cancel 9
dunlin token create --user ada --note laptop > /dev/null
dunlin token revoke "$(dunlin token create --worker)"
echo "'*'.send = '50%'" | dunlin net declare -

{
    printf '{"list --all": %s' "$(dunlin list --all --json)"
    for words in "show "{1..9} "token list" "net show"; do
        read -ra split <<< "$words"
        printf ',\n"%s": %s' "$words" "$(dunlin "${split[@]}" --json)"
    done
    echo '}'
} | grep -v '"std\(out\|err\)":' | tr -d '\n' | sed 's/  *\([]}"{]\)/ \1/g; s/, *}/}/g' > "$fixture/answers.json"
dunlin stop
cp "$home/dunlin.db" "$fixture"

psql --quiet "$DUNLIN_POSTGRES/postgres" --command "CREATE DATABASE fixture"
dunlin store restore "$fixture/dunlin.db" --store "$DUNLIN_POSTGRES/fixture"
pg_dump --no-owner --no-comments "$DUNLIN_POSTGRES/fixture" | grep -v '^--\|^$\|^\\\(un\)\?restrict' > "$fixture/postgres.sql"
