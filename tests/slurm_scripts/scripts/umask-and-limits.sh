#!/bin/bash
#TEST before='umask 027; ulimit -Ss 65536; ulimit -n 777; ulimit -Sc 0'
#SBATCH -N2
report='echo "$(umask) $(ulimit -Ss) $(ulimit -Sn) $(ulimit -Sc)"'
sh -c "$report"
umask 077
ulimit -Sn 555
srun sh -c "$report"
