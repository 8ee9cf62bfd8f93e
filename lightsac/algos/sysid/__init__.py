from lightsac.algos.sysid.algorithm import SysID

__all__ = ["SysID"]
