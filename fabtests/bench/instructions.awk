# SPDX-License-Identifier: BSD-2-Clause
# Turns keel_bench's callgrind profiles, written with names and positions in full, into figures:
# FIGURE is every instruction, and FIGURE-own those between the benchmark and the verbs driver.
# The software ConnectX stands for a kernel and an adapter, so neither figure has its instructions.

function layer_of(object) {
	if (object ~ /keel_bench(_ucx)?$/)
		return "benchmark"
	if (object ~ /\/lab\/connectx\//)
		return "device"
	return object ~ /libibverbs|-rdmav[0-9]*\.so|libmlx[45]\.so|libefa\.so|libhns\.so/ ? "driver" : "other"
}

function print_figures() {
	if (figure == "")
		return
	printf "{\"figure\": \"%s\", \"at\": %d, \"value\": %.0f}\n", figure, at, (all - device) / times
	printf "{\"figure\": \"%s-own\", \"at\": %d, \"value\": %.0f}\n", figure, at, (all - outside) / times
}

FNR == 1 {
	print_figures()
	figure = ""
	outside = device = 0
}
/^desc: Trigger: Client Request: / { figure = $5; at = $6; times = $7 }
/^summary:/ { all = $2 }
/^ob=/ { layer = layer_of($0) }
/^cob=/ { callee = layer_of($0) }
/^calls=/ { is_call = 1; next }

# After `calls=`, the cost is that of the call and all below it.
/^[0-9]/ {
	if (is_call ? layer !~ /driver|device/ && callee ~ /driver|device/ : layer == "benchmark")
		outside += $2
	if (is_call && layer != "device" && callee == "device")
		device += $2
	if (is_call)
		callee = ""
	is_call = 0
}

END { print_figures() }
