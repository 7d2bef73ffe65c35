/** Links to a journey, and the request for one. */

import { ApiError, get, ofTeam } from "../api.js";
import { href } from "../router.js";

/** @import {Journey} from "#api" */
/** @import {Params} from "../router.js" */

/** @param {Params} start `id`, or `tag_value` with or without `tag_key` @param {string} team */
export function journeyUrl(start, team) {
  return href("/journey", { ...start, ...ofTeam(team) });
}

/** @param {Params} start @param {AbortSignal} signal @returns {Promise<Journey | null>} */
export function findJourney(start, signal) {
  return get("/api/journey", start, signal).catch((error) => {
    if (error instanceof ApiError && error.status === 404) return null;
    throw error;
  });
}
