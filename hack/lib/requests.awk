# Judges the demo: awk -v report=verdict|table -f requests.awk BEFORE AFTER
# Each file has a line "workload pod phase cpu memory" for every pod.

# Converts a quantity, as the API server writes it, to cores or bytes.
function amount(quantity, suffix) {
  suffix = quantity
  sub(/^[0-9.]+/, "", suffix)
  if (suffix == "") return quantity + 0
  if (suffix == "m") return quantity / 1000
  if (suffix ~ /i$/) return quantity * 1024 ^ index("KMGT", substr(suffix, 1, 1))
  return quantity * 1000 ^ index("kMGT", suffix)
}

function row(when, workload, pod, cpu, memory) {
  if (report == "table") printf "%-8s%-11s%-30s%8s%10s\n", when, workload, pod, cpu, memory
}

BEGIN {
  direction["starved"] = 1
  direction["oversized"] = -1
  row("", "WORKLOAD", "POD", "CPU", "MEMORY")
}

{
  before = FILENAME == ARGV[1]
  cpu = amount($4)
  memory = amount($5)
  row(FNR > 1 ? "" : before ? "before" : "after", $1, $2, sprintf("%.0fm", cpu * 1000), sprintf("%.0fMi", memory / 2 ^ 20))
}

before {
  replicas[$1]++
  old_cpu[$1] = cpu
  old_memory[$1] = memory
  next
}

{
  pods[$1]++
  moved = (cpu - old_cpu[$1]) * direction[$1] > 0 && (memory - old_memory[$1]) * direction[$1] > 0
  if ($3 == "Running" && moved && cpu > 0 && memory > 0) resized[$1]++
}

END {
  if (report != "verdict") exit
  for (workload in direction) {
    if (!replicas[workload] || pods[workload] != replicas[workload] || resized[workload] != pods[workload]) exit 1
  }
}
