#!/bin/sh
# Takes a verdict's bad hosts out of service, and returns those that passed. railmap never runs it.
#
# - A host that stopped answering is bad. Unproven hosts, such as those behind a bad switch, stay.
# - A node that is held for another reason keeps it, except for Slurm's own "Not responding".
#   A Kubernetes node that someone else cordoned stays cordoned. No pod is evicted.
# - A node returns only if it passed a finished run that started after it was taken out, and that
#   tested the port and the kind of fault in its reason. Imported results have no time.
# - A host matches a node by its name, its short name, or the node's host name.
# - If several hosts are bad, and over three quarters of all, none is taken out without --force.
# - The exit status is 1 if a node could not be changed. The others are still changed.
# shellcheck disable=SC2317  # functions are called through variables
usage='usage: sh drain.sh [drain | resume | cordon | uncordon] [--dry-run] [--force]
  drain, resume     for Slurm; drain is the default
  cordon, uncordon  for Kubernetes
  --dry-run         only say what would change
  --force           go on even if most hosts are bad'

# Starts each reason. A node that is held for any other reason is left alone.
mark='railmap: '

# railmap puts the verdict here.

# Both list each node's name and host name, and when and why it was taken out of service.
slurm_nodes() {
    listing=$(TZ=UTC0 SLURM_TIME_FORMAT=%Y-%m-%dT%H:%M:%SZ scontrol --all show nodes) || return
    printf '%s\n' "$listing" | awk -v OFS='\t' '
        function flush() { if (name != "") print "node", name, host, since, why }
        /^NodeName=/ { flush(); name = substr($1, 10); host = since = why = "" }
        /^ +NodeAddr=/ && $2 ~ /^NodeHostName=/ { host = substr($2, 14) }
        /^ +Reason=/ && !/^ +Reason=Not responding \[/ {
            why = substr($0, index($0, "=") + 1)
            if ($NF ~ /@.*Z\]$/) since = substr($NF, length($NF) - 20, 20)
        }
        END { flush() }'
}

# An annotation outlasts its cordon, so the API server is asked who set the present one.
kubernetes_nodes() {
    ours='.metadata.managedFields[?(@.manager=="railmap")]'
    listing=$(kubectl get nodes --show-managed-fields -o jsonpath="{range .items[*]}\
{.metadata.name}{'\t'}{.metadata.labels.kubernetes\.io/hostname}{'\t'}{$ours.time}{'\t'}\
{.spec.unschedulable}{'\t'}{$ours.fieldsV1.f:spec}{'\t'}\
{.metadata.annotations.railmap/reason}{'\n'}{end}") || return
    printf '%s\n' "$listing" | awk -F '\t' -v OFS='\t' '{
        why = $4 != "true" ? "" : $5 ~ /unschedulable/ && $6 != "" ? $6 : "cordoned by another"
        print "node", $1, $2, $3, why }'
}

drain() { scontrol update "NodeName=$1" State=DRAIN "Reason=$2"; }
resume() { scontrol update "NodeName=$1" State=RESUME; }
cordon() { set_node "$1" true "\"$(printf '%s\n' "$2" | sed 's/["\\]/\\&/g')\""; }
uncordon() { set_node "$1" null null; }
set_node() {
    kubectl patch node "$1" --field-manager=railmap --type=merge --patch \
        "{\"metadata\":{\"annotations\":{\"railmap/reason\":$3}},\"spec\":{\"unschedulable\":$2}}"
}

# Reads the nodes and then the verdict, and prints "change", "leave" or "fail", a node, and why.
decide() {
    LC_ALL=C awk -F '\t' -v OFS='\t' -v mark="$mark" -v back="$back" -v force="$force" '
        function stem(name) { sub(/\..*/, "", name); return name }
        function note(key, node) {
            if (key in nodes && nodes[key] != node) node = ""
            nodes[key] = node
        }
        function find(host) {
            if (host in why) return host
            if (host in nodes) return nodes[host]
            return stem(host) in why ? stem(host) : host
        }
        function missed(reason,    words, n) {
            for (n = split(reason, words, /[ :,]+/); n; n--)
                if (words[n] != "" && index(untested " ", " " words[n] " ")) return words[n]
        }
        $1 == "untested" { untested = untested " " $3; next }
        $1 == "node" { since[$2] = $4; why[$2] = $5; note($3, $2); note(stem($2), $2); next }
        NF {
            count++; state[count] = $1; name[count] = $2; text[count] = $3
            if ($1 != "passed") unfit[find($2)]
            bad += $1 == "bad"
        }
        END {
            if (!back && !force && bad > 1 && 4 * bad > 3 * count) {
                print "fail", "most hosts", "look for a cause that they share, or give --force"
                exit
            }
            for (i = 1; i <= count; i++) {
                node = find(name[i]); held = node in why ? why[node] : ""
                if (back ? held == "" : state[i] != "bad") continue
                if (node !~ /^[A-Za-z0-9_][A-Za-z0-9_.-]*$/ || toupper(node) == "ALL")
                    print "fail", "\"" name[i] "\"", "it is not the name of one node"
                else if (held != "" && index(held, mark) != 1)
                    print "leave", node, "it is held for another reason: " held
                else if (!back)
                    print "change", node, mark text[i]
                else if (node in unfit)
                    print "leave", node, "it has not passed a finished run"
                else if (missed(held) != "")
                    print "leave", node, "it was not tested for " missed(held)
                else if (text[i] !~ /^[0-9]/ || since[node] == "" || since[node] > text[i])
                    print "leave", node, "it is not known to have passed since it was taken out"
                else
                    print "change", node, "it passed at " text[i]
            }
        }'
}

action=drain dry='' force='' back='' list=slurm_nodes status=0 tab=$(printf '\t')
for word; do
    case $word in
    drain | resume | cordon | uncordon) action=$word ;;
    --dry-run) dry='would ' ;;
    --force) force=1 ;;
    *) echo "$usage" >&2 && exit 2 ;;
    esac
done
case $action in resume | uncordon) back=1 ;; esac
case $action in *cordon) list=kubernetes_nodes ;; esac

nodes=$($list) || { echo "drain.sh: cannot list the nodes, so none is changed" >&2 && exit 1; }
steps=$({ printf '%s\n' "$nodes" && verdict; } | decide) || exit 1
while IFS=$tab read -r step node why; do
    case $step in
    '') echo "No host to $action." ;;
    leave) printf 'left %s: %s\n' "$node" "$why" ;;
    *)
        if [ "$step" = change ] && { [ "$dry" ] || "$action" "$node" "$why" < /dev/null; }; then
            printf '%s%s %s: %s\n' "$dry" "$action" "$node" "$why"
        else
            printf 'drain.sh: cannot %s %s: %s\n' "$action" "$node" "$why" >&2
            status=1
        fi
        ;;
    esac
done << END
$steps
END
exit $status
