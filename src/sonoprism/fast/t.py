import llvmlite.binding as l

print(
    l.llvm_version_info, l.get_host_cpu_name(), [x for x in dir(l.ModulePassManager) if x.startswith("add")]
)
l.parse_assembly("define i64 @f(i64 %a){\n%b = call i64 @llvm.smin.i64(i64 %a, i64 1)\nret i64 %b}")
l.initialize_all_targets()
print(l.Target.from_triple("aarch64-linux-gnu"))
